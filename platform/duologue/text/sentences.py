import re
from typing import Any

from duologue.text.units import Span

MAX_LABELLED_CITATIONS = 100

_SENTENCE = re.compile(r"\S.*?(?:[。！？!?]+[”’」』）)\"']*|\.[”’\"')]*(?=\s)|$)", re.MULTILINE)


def find_sentence_spans(text: str) -> list[Span]:
    return [match.span() for match in _SENTENCE.finditer(text)]


def parse_citations(value: Any, text_length: int) -> list[Span] | None:
    """Validates citations that a person or a file gave. Returns None unless each is a span of the text."""
    if not isinstance(value, list | tuple) or len(value) > MAX_LABELLED_CITATIONS:
        return None
    spans: dict[Span, None] = {}
    for span in value:
        match span:
            case [int(start), int(end)] if type(start) is type(end) is int and 0 <= start < end <= text_length:
                spans[start, end] = None
            case _:
                return None
    return list(spans)
