"""Limits on what a file may expand to. They lie above what real files need, and bound the cost of any other."""

from django.utils.translation import gettext as _

from duologue.errors import BadInput

MEGABYTE = 10**6
GIGABYTE = 10**9

MAX_BYTES = 4 * GIGABYTE  # of an import, unpacked
MAX_FILES = 1_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_FIELD_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_JSON_CHARACTERS = 100_000_000  # of a single value, which cannot be streamed
MAX_JSON_DEPTH = 100
MAX_DOCUMENT_BYTES = 200 * MEGABYTE  # of a PDF or DOCX
MAX_DOCUMENT_CHARACTERS = 5_000_000
MAX_UTTERANCE_CHARACTERS = 100_000
MAX_UTTERANCES = 10_000  # in an imported dialogue
MAX_DIALOGUE_CHARACTERS = 2_000_000  # as many as a room holds


def get_max_unpacked_bytes(packed_bytes: int) -> int:
    return 20 * MEGABYTE if packed_bytes < MEGABYTE else min(100 * packed_bytes, MAX_BYTES)


def get_max_line_count(stored_bytes: int) -> int:
    return 1_100_000 + stored_bytes  # a sheet saved with all of Excel's empty rows has 1,048,576


def check_row_count(row_count: int, stored_bytes: int) -> None:
    """`stored_bytes` is the size of the files as they were given, which may be compressed."""
    limit = min(MAX_ROWS, 20_000 + stored_bytes // 50)
    if row_count > limit:
        raise BadInput(_("An import of this size takes at most %(limit)s rows.") % {"limit": f"{limit:,}"})
