"""Parses a search query, and normalizes text so that a word or phrase is found by a plain substring search."""

import re

from duologue.text.units import fold_text

NORMALIZATION_VERSION = 2

_BOUNDARY = "\x01"
_WORD = re.compile("([a-z]+|[0-9]+)")
_TERM = re.compile(r'["“”„「『]([^"“”」』]*)["“”」』]|[‘]([^‘’]*)[’]|([^\s"“”„「」『』]+)')
_MAX_TERMS = 8


def normalize_text(text: str) -> str:
    """Folds `text`, and replaces spaces by a boundary around each English word and number."""
    marked = _BOUNDARY.join(_WORD.split(fold_text(text).replace("’", "'")))
    return marked.replace(" ", "").replace("\t", "").replace(_BOUNDARY * 2, _BOUNDARY)


def parse_terms(query: str) -> list[str]:
    """Returns the normalized words and quoted phrases."""
    terms = (normalize_text(" ".join("".join(groups).split())) for groups in _TERM.findall(query.replace("＂", '"')))
    return list(filter(None, terms))[:_MAX_TERMS] or normalize_text(query).split()[:1]  # only quotation marks


def join_terms(terms: list[str]) -> str:
    return "".join(terms).replace(_BOUNDARY * 2, _BOUNDARY)


def build_term_pattern(terms: list[str]) -> re.Pattern[str]:
    """Matches any of `terms` in text that is folded and not normalized."""
    patterns = []
    for term in terms:
        pieces = [
            piece if _WORD.fullmatch(piece) else " *".join(map(re.escape, piece))
            for piece in term.split(_BOUNDARY)
            if piece
        ]
        characters = term.strip(_BOUNDARY)
        start, end = ("[0-9]" if character.isdigit() else "[a-z]" for character in (characters[0], characters[-1]))
        pattern = " *".join(pieces).replace("'", "['’]")
        patterns.append(
            f"(?<!{start})" * term.startswith(_BOUNDARY) + pattern + f"(?!{end})" * term.endswith(_BOUNDARY)
        )
    return re.compile("|".join(patterns) or "(?!)")
