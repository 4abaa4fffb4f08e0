"""Character n-grams as integer arrays, for vectorized processing of many texts."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duologue.text.units import fold_text

type Hashes = NDArray[np.uint64]

_DROPPED = 1
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def get_code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


class CodePointTable:
    """A lazy lookup table of `convert`, which maps a character to a nonzero number. Far faster than `str.translate`."""

    def __init__(self, convert: Callable[[str], int]) -> None:
        self._convert = convert
        self._values = np.zeros(sys.maxunicode + 1, np.uint32)

    def convert_text(self, text: str) -> NDArray[np.uint32]:
        codes = get_code_points(text)
        values = self._values.take(codes)
        if np.count_nonzero(values) == len(values):
            return values
        for code in np.unique(codes[values == 0]).tolist():
            self._values[code] = self._convert(chr(code))
        return self._values.take(codes)


def _fold_character(character: str) -> int:
    folded_text = fold_text(character).strip()
    return ord(folded_text[0]) if folded_text else _DROPPED


_FOLD_TABLE = CodePointTable(_fold_character)


def fold_code_points(text: str) -> Hashes:
    """Return the folded code points of `text`, excluding whitespace."""
    folded = _FOLD_TABLE.convert_text(text)
    return folded[folded != _DROPPED].astype(np.uint64)


def fold_joined_code_points(texts: Sequence[str]) -> tuple[Hashes, list[int]]:
    """Return `fold_code_points` of the concatenated `texts`, and the index at which each text ends in it."""
    folded = _FOLD_TABLE.convert_text("".join(texts))
    is_dropped = folded == _DROPPED
    ends = np.cumsum([len(text) for text in texts])
    return folded[~is_dropped].astype(np.uint64), (ends - np.searchsorted(np.flatnonzero(is_dropped), ends)).tolist()


def compute_ngram_hashes(codes: Hashes, n: int) -> Hashes:
    """One hash for each n-gram, in order. The high bits are the well-mixed ones."""
    count = max(len(codes) - n + 1, 0)
    hashes = codes[:count] * _HASH_MULTIPLIER
    for offset in range(1, n):
        hashes += codes[offset : offset + count]
        hashes *= _HASH_MULTIPLIER
    return hashes


def sort_distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Several times faster than `np.unique`."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
