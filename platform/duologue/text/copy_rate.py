"""Vectorized counts of units, and of units in 4-grams shared with the article, for many utterances."""

import re
import sys
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from duologue.text.ngrams import compute_ngram_hashes, get_code_points
from duologue.text.overlap import find_titles
from duologue.text.units import HAN, fold_text, split_units

COPIED_NGRAM_LENGTH = 4

_BITMAP_BITS = 21
_UNSEEN, _SEPARATOR, _CHINESE, _LETTER, _NOT_ONE_CHARACTER = range(5)  # what a character folds to
_FOLD_TABLE = np.zeros(sys.maxunicode + 1, np.uint32)
_KIND_TABLE = np.zeros(sys.maxunicode + 1, np.uint8)
_FIRST_WORD_SYMBOL, _WORD_SYMBOL_COUNT = 0x40000, 0xCFFF1  # above every Chinese character
_FIRST_TITLE_SYMBOL = 0x100
_HASH_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


def count_copied_units(groups: Sequence[tuple[str, Sequence[str]]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the unit count and the copied unit count of each utterance of each (article, utterances), in order."""
    titles_by_group = [find_titles(article) for article, _utterances in groups]
    texts = chain.from_iterable(
        (article, *titles, *utterances) for (article, utterances), titles in zip(groups, titles_by_group, strict=True)
    )
    encoded_texts = iter(_encode_texts(list(texts)))
    encoded_articles, encoded_dialogues = [], []
    for (_article, utterances), titles in zip(groups, titles_by_group, strict=True):
        article = next(encoded_texts)
        encoded_titles = set(islice(encoded_texts, len(titles))) - {""}
        lines = list(islice(encoded_texts, len(utterances)))
        if encoded_titles:
            article, *lines = _join_titles(encoded_titles, "\n".join([article, *lines])).split("\n")
        # Articles and utterances have different terminators, so that no shared n-gram spans two texts.
        encoded_articles.append(article + "\1")
        encoded_dialogues.append("".join([line + "\n" for line in lines]))
    shared = _isin_prefiltered(_hash_ngrams(encoded_dialogues), _hash_ngrams(encoded_articles))
    covered = shared.copy()
    for offset in range(1, COPIED_NGRAM_LENGTH):
        covered[offset:] |= shared[:-offset]
    ends = np.flatnonzero(get_code_points("".join(encoded_dialogues)) == ord("\n"))
    return np.diff(ends, prepend=-1) - 1, np.diff(np.cumsum(covered)[ends], prepend=0)


def _isin_prefiltered(hashes: NDArray[np.uint64], candidates: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """np.isin(hashes, candidates), with a bitmap prefilter that rejects most `hashes` before the binary search."""
    bitmap = np.zeros(1 << _BITMAP_BITS, bool)
    shift = np.uint64(64 - _BITMAP_BITS)
    bitmap[(candidates >> shift).view(np.int64)] = True
    is_member = bitmap[(hashes >> shift).view(np.int64)]
    candidates = np.sort(candidates)
    indexes = np.searchsorted(candidates, hashes[is_member]).clip(max=len(candidates) - 1)
    is_member[is_member] = candidates[indexes] == hashes[is_member]
    return is_member


def _hash_ngrams(texts: list[str]) -> NDArray[np.uint64]:
    """Hash the n-gram at each position, salted with the index of its text in `texts`."""
    text_indexes = np.repeat(np.arange(len(texts), dtype=np.uint64), list(map(len, texts)))
    padded = "".join(texts) + "\2" * (COPIED_NGRAM_LENGTH - 1)
    return (
        compute_ngram_hashes(get_code_points(padded).astype(np.uint64), COPIED_NGRAM_LENGTH)
        + text_indexes * _HASH_MULTIPLIER
    )


def _join_titles(titles: set[str], encoded: str) -> str:
    sorted_titles = sorted(titles, key=lambda title: (-len(title), title))
    return re.sub(
        "|".join(sorted_titles), lambda match: chr(_FIRST_TITLE_SYMBOL + sorted_titles.index(match[0])), encoded
    )


def _classify_code_points(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    for code in np.unique(codes[_KIND_TABLE.take(codes) == _UNSEEN]).tolist():
        folded = fold_text(chr(code))
        _FOLD_TABLE[code] = ord(folded[:1] or " ")
        kind = _CHINESE if re.match(f"[{HAN}]", folded) else _LETTER if split_units(folded) else _SEPARATOR
        _KIND_TABLE[code] = kind if len(folded) == 1 else _NOT_ONE_CHARACTER
    return _KIND_TABLE.take(codes)


def _encode_texts(texts: list[str]) -> list[str]:
    """Encode each text with one symbol per unit: a Chinese character as itself, and a word as a hash."""
    irregular_indexes = np.flatnonzero(_classify_code_points(get_code_points("\n".join(texts))) == _NOT_ONE_CHARACTER)
    text_ends = np.cumsum([len(text) + 1 for text in texts])
    for index in set(np.searchsorted(text_ends, irregular_indexes, side="right").tolist()):
        texts[index] = fold_text(texts[index])  # the other texts are folded by the much faster lookup table
    raw_codes = get_code_points("\n".join([*texts, ""]))
    kinds = _classify_code_points(raw_codes)  # also fills _FOLD_TABLE
    codes = _FOLD_TABLE.take(raw_codes)
    letter_indexes = np.flatnonzero(kinds == _LETTER)
    keep_mask = kinds == _CHINESE
    if len(letter_indexes):
        word_starts = np.flatnonzero(np.diff(letter_indexes, prepend=-2) > 1)
        offsets_in_word = letter_indexes - np.repeat(
            letter_indexes[word_starts], np.diff(word_starts, append=len(letter_indexes))
        )
        mixed = (codes[letter_indexes] + (offsets_in_word.astype(np.uint64) << np.uint64(21))) * _HASH_MULTIPLIER
        mixed = (mixed ^ (mixed >> np.uint64(29))) * _HASH_MULTIPLIER
        word_hashes = np.add.reduceat(mixed, word_starts)
        codes[letter_indexes[word_starts]] = _FIRST_WORD_SYMBOL + word_hashes % np.uint64(_WORD_SYMBOL_COUNT)
        keep_mask[letter_indexes[word_starts]] = True
    keep_mask[np.cumsum([len(text) + 1 for text in texts]) - 1] = True
    return codes[keep_mask].tobytes().decode("utf-32-le").split("\n")[:-1]
