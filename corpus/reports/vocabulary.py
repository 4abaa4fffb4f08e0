"""Distinct words and bigrams, as 64-bit hashes that are the same in every process. A bigram's hash is odd."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.digests import compute_digest
from duologue.text.ngrams import compute_ngram_hashes, sort_distinct

_MAX_CACHED_UNIONS = 3
_MAX_CHANGED_SHARE = 0.1


def hash_vocabularies(groups: Sequence[Sequence[list[str]]]) -> tuple[list[bytes], list[int]]:
    """Each of `groups` has tokenized utterances. Returns each one's hashes, and its number of bigrams."""
    utterances = list(chain.from_iterable(groups))
    words = list(chain.from_iterable(utterances))
    hash_by_word = {word: compute_digest(word) for word in set(words)}
    digests = np.fromiter(map(hash_by_word.__getitem__, words), np.uint64, len(words))
    bigrams = np.append(compute_ngram_hashes(digests, 2) | np.uint64(1), np.uint64(1))
    offsets = np.cumsum([0, *map(len, utterances)])
    starts_bigram = np.ones(len(words) + 1, bool)
    starts_bigram[offsets - 1] = False
    vocabularies, bigram_counts = [], []
    for start, stop in pairwise(offsets[np.cumsum([0, *map(len, groups)])]):
        group_bigrams = bigrams[start:stop][starts_bigram[start:stop]]
        hashes = np.concatenate([digests[start:stop] << np.uint64(1), group_bigrams])
        vocabularies.append(sort_distinct(hashes).astype("<u8").tobytes())
        bigram_counts.append(len(group_bigrams))
    return vocabularies, bigram_counts


class _Union(NamedTuple):
    keys: frozenset[int]
    hashes: NDArray[np.uint64]  # sorted, and distinct
    counts: NDArray[np.int64]  # of the vocabularies that have each
    sizes: NDArray[np.int64]  # the numbers of words and of bigrams


def _join_hashes(vocabularies: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(vocabularies), "<u8")


def _count_by_kind(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return np.bincount((hashes & np.uint64(1)).astype(np.int64), minlength=2)


class VocabularyCounter:
    """Counts a union of vocabularies from a recent union and the difference, which is small between two requests."""

    def __init__(self, load_vocabularies: Callable[[Collection[int]], list[bytes]]) -> None:
        """A key must always stand for the same vocabulary. `load_vocabularies` omits those that were deleted."""
        self._load_vocabularies = load_vocabularies
        self._unions: deque[_Union] = deque(maxlen=_MAX_CACHED_UNIONS)

    def count_distinct(self, keys: Iterable[int]) -> tuple[int, int]:
        """The numbers of distinct words and of distinct bigrams."""
        key_set = frozenset(keys)
        base = min(self._unions.copy(), key=lambda union: len(union.keys ^ key_set), default=None)
        is_similar = base and len(base.hashes) and len(base.keys ^ key_set) <= _MAX_CHANGED_SHARE * len(key_set)
        sizes = self._apply_difference(base, key_set) if base and is_similar else None
        if sizes is None:
            hashes, counts = np.unique(_join_hashes(self._load_vocabularies(key_set)), return_counts=True)
            sizes = _count_by_kind(hashes)
            self._unions.append(_Union(key_set, hashes, counts, sizes))
        return int(sizes[0]), int(sizes[1])

    def _apply_difference(self, base: _Union, keys: frozenset[int]) -> NDArray[np.int64] | None:
        added, removed = map(self._load_vocabularies, (keys - base.keys, base.keys - keys))
        if len(removed) < len(base.keys - keys):
            return None
        added_hashes, removed_hashes = _join_hashes(added), _join_hashes(removed)
        hashes, inverse = np.unique(np.concatenate([added_hashes, removed_hashes]), return_inverse=True)
        changes = np.bincount(inverse, np.repeat([1, -1], [len(added_hashes), len(removed_hashes)]), len(hashes))
        indexes = base.hashes.searchsorted(hashes).clip(max=len(base.hashes) - 1)
        counts = base.counts[indexes] * (base.hashes[indexes] == hashes)
        return base.sizes + _count_by_kind(hashes[counts + changes > 0]) - _count_by_kind(hashes[counts > 0])
