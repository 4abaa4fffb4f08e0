"""Finds the names of people, places and organizations in a short text."""

import re
from typing import NamedTuple

from duologue.text.grounding.terms import load_word_frequencies
from duologue.text.units import HAN, fold_text

_KIND_BY_TAG = {"nr": "name", "nrt": "name", "nrfg": "name", "ns": "place"}
_CAPITALIZED = re.compile(r"[A-Z][a-z]{2,}(?: [A-Z][a-z]+){0,2}\b")
_SENTENCE_START = re.compile(r"(?:^|[.!?:]['\"]? )['\"]?$")
_HAN = re.compile(f"[{HAN}]")
# The tagger takes common words for names (荣获, 美丽), and joins a name to the character before it.
_MAX_FREQUENCY = {"nr": 1.2e-5, "nrt": 1.2e-5, "nrfg": 1.2e-5, "ns": 1}
_NO_NAME = re.compile("^[及由是有过和与那这没从在对向]|[奖歌哥姐]$|^高达$")
_MAX_INITIAL_FREQUENCY = 2e-6  # a more common word at the start of a sentence may be no name


class Name(NamedTuple):
    start: int
    end: int
    kind: str


def _find_chinese_names(folded_text: str) -> list[Name]:
    import rjieba

    frequencies = load_word_frequencies("zh")
    names: list[Name] = []
    end = 0
    for word, tag in rjieba.tag(folded_text):
        start, end = end, end + len(word)
        kind = _KIND_BY_TAG.get(tag)
        if kind and names and folded_text[names[-1].end : start] in ("", "·", "-"):
            names[-1] = names[-1]._replace(end=end)  # the tagger splits long transliterations
        elif kind and len(word) > 1 and not _NO_NAME.search(word) and frequencies.get(word, 0) < _MAX_FREQUENCY[tag]:
            names.append(Name(start, end, kind))
    return names


def find_names(text: str, folded_text: str) -> list[Name]:
    """The spans are in `folded_text`."""
    if _HAN.search(folded_text):
        return _find_chinese_names(folded_text)
    frequencies = load_word_frequencies("en")
    return [
        Name(len(fold_text(text[: match.start()])), len(fold_text(text[: match.end()])), "name")
        for match in _CAPITALIZED.finditer(text)
        if not _SENTENCE_START.search(text, max(match.start() - 5, 0), match.start())
        or " " in match[0]
        or frequencies.get(match[0].lower(), 0) < _MAX_INITIAL_FREQUENCY
    ]
