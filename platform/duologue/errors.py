class BadInput(Exception):
    """An error that the user can correct. The message is one sentence, displayed verbatim."""
