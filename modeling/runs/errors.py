import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.utils.translation import gettext

from duologue.errors import BadInput
from modeling.engine.messages import Message

_PATTERNS = {message: re.compile(re.sub(r"%\\\((\w+)\\\)s", r"(?P<\1>.*?)", re.escape(message))) for message in Message}


def translate_engine_error(text: str) -> str:
    """The engine reports an error as English text, in its output and in a run's record. Unknown text is unchanged."""
    for message, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            return gettext(message.value) % match.groupdict()
    return text


@contextmanager
def translate_engine_errors() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(translate_engine_error(str(error))) from error
