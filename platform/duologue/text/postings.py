"""An exact substring index: for each symbol, its positions in the concatenation of many texts.

Chinese has no spaces to index words by, and most of its words are too short for trigrams. A symbol is a character;
an ASCII one is joined with the next, since single letters are too common to narrow a search.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from duologue.text.ngrams import get_code_points

_ASCII_SIZE = 128


def _encode_symbols(text: str) -> NDArray[np.uint32]:
    codes = get_code_points(text + "\n")
    current, following = codes[:-1], codes[1:]
    return current * _ASCII_SIZE + following * ((current < _ASCII_SIZE) & (following < _ASCII_SIZE))


def compute_text_offsets(texts: Sequence[str]) -> NDArray[np.uint32]:
    return np.cumsum([0, *(len(text) + 1 for text in texts[:-1])], dtype=np.uint32)


def build_postings(texts: Sequence[str]) -> Iterator[tuple[int, bytes]]:
    """Yield each symbol with its positions in `texts`, as a serialized Roaring bitmap."""
    symbols = _encode_symbols("\n".join(texts))
    sorted_keys = np.sort(symbols.astype(np.uint64) << np.uint64(32) | np.arange(len(symbols), dtype=np.uint64))
    symbols = (sorted_keys >> np.uint64(32)).astype(np.int64)
    positions = sorted_keys.astype(np.uint32)
    group_starts = np.flatnonzero(np.diff(symbols, prepend=-1))
    position_groups = np.split(positions, group_starts[1:])
    for symbol, symbol_positions in zip(symbols[group_starts].tolist(), position_groups, strict=False):
        if not chr(symbol // _ASCII_SIZE).isspace():
            yield symbol, BitMap(array("I", symbol_positions.tobytes())).serialize()


def get_symbol_ranges(word: str) -> list[tuple[int, int]]:
    """Return the lowest and highest symbol that can match at each offset of `word`, which has no whitespace."""
    ranges = [(symbol, symbol) for symbol in _encode_symbols(word).tolist()[:-1]]
    if len(word) > 1 and word[-2:].isascii():
        return ranges  # the last ASCII pair already covers the final character
    return [*ranges, (ord(word[-1]) * _ASCII_SIZE, (ord(word[-1]) + 1) * _ASCII_SIZE - 1)]


def find_word_starts(serialized_postings: Iterable[bytes], offset: int, candidates: BitMap | None) -> BitMap:
    """Return the start positions of a word that has one of the symbols of `serialized_postings` at `offset`.

    If `candidates` is not None, the result is restricted to those positions.
    """
    bitmaps = [BitMap.deserialize(blob) for blob in serialized_postings]
    if candidates is not None:
        expected = candidates.shift(offset)
        bitmaps = [bitmap & expected for bitmap in bitmaps]
    positions = BitMap.union(*bitmaps) if len(bitmaps) > 1 else bitmaps[0]
    return positions.shift(-offset) if offset else positions


def find_texts_containing(word_positions: Iterable[BitMap], starts: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Return the indexes of the texts that contain a position from every bitmap in `word_positions`."""
    indexes = np.arange(len(starts))
    ends = np.append(starts[1:], np.uint32(np.iinfo(np.uint32).max))
    for bitmap in sorted(word_positions, key=len):
        positions = np.frombuffer(bitmap.to_array(), np.uint32)
        next_match = np.searchsorted(positions, starts[indexes])
        indexes = indexes[(next_match < len(positions)) & (positions.take(next_match, mode="clip") < ends[indexes])]
    return indexes
