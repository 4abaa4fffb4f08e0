"""Finds any of many terms in a text, in one pass."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation

from duologue.text.ngrams import CodePointTable
from duologue.text.units import HAN, fold_text

_BOUNDARY, _SEPARATOR, _INVISIBLE, _EXPANDING = 1, 2, 3, 4
_WORD_FLAG = 1 << 24  # above every code point
_CHINESE = re.compile(f"[{HAN}]")
_MAX_DFA_BYTES = 20_000  # a DFA is faster, but takes a kilobyte for each byte of the terms


def _classify_character(character: str) -> int:
    folded = fold_text(character)
    if not folded:
        return _INVISIBLE
    if not any(map(str.isalnum, folded)):
        return _SEPARATOR
    if len(folded) > 1:
        return _EXPANDING
    return ord(folded) | (0 if _CHINESE.match(folded) else _WORD_FLAG)


_CHARACTER_TABLE = CodePointTable(_classify_character)


@lru_cache(maxsize=512)  # a batch of texts is matched against several lists
def _encode_text(text: str) -> bytes:
    """Folds `text`, puts a boundary around each word that is not Chinese, and removes spaces and punctuation."""
    codes = _CHARACTER_TABLE.convert_text(f" {text} ")
    if np.count_nonzero(codes == _EXPANDING):
        codes = _CHARACTER_TABLE.convert_text(fold_text(f" {text} "))
    codes = codes[codes != _INVISIBLE]
    is_word = codes >= _WORD_FLAG
    interleaved = np.empty(2 * len(codes) - 1, np.uint32)
    interleaved[::2] = codes & (_WORD_FLAG - 1)
    interleaved[1::2] = _SEPARATOR - (is_word[1:] != is_word[:-1])  # `_BOUNDARY` where a word starts or ends
    marked = interleaved.compress(interleaved != _SEPARATOR).tobytes().decode("utf-32-le")
    return marked.replace(chr(_BOUNDARY) * 2, chr(_BOUNDARY)).encode("utf-16-le")


class TermMatcher:
    """Matches a term however it is spaced or punctuated, and an English one only as whole words."""

    def __init__(self, terms: Iterable[str]) -> None:
        terms_by_encoding: dict[bytes, list[str]] = defaultdict(list)
        for term in terms:
            terms_by_encoding[_encode_text(term)].append(term)
        terms_by_encoding.pop(b"", None)
        self._term_groups = list(terms_by_encoding.values())
        is_small = sum(map(len, terms_by_encoding)) <= _MAX_DFA_BYTES
        self._automaton = BytesAhoCorasick(
            list(terms_by_encoding), implementation=Implementation.DFA if is_small else None
        )

    def __bool__(self) -> bool:
        return bool(self._term_groups)

    def find_terms(self, text: str, max_letters: int | None = None) -> list[str]:
        """The distinct terms in the first `max_letters` letters of `text`, in order of occurrence."""
        if not self._term_groups:
            return []
        encoded = _encode_text(text)[: max_letters and 2 * max_letters]
        matches = self._automaton.find_matches_as_indexes(encoded, overlapping=True)
        indexes = (index for index, start, _end in matches if start % 2 == 0)  # on a UTF-16 code unit
        return list(dict.fromkeys(term for index in indexes for term in self._term_groups[index]))
