"""Names an option in a message as its reader knows it: a flag on the command line, and a control on a page."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_command_line = ContextVar("is_command_line", default=False)


@contextmanager
def use_flag_names() -> Iterator[None]:
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def format_option(flag: str, label: object) -> str:
    return flag if _is_command_line.get() else f"“{label}”"
