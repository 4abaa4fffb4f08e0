"""Near-duplicate article detection: MinHash finds candidates, and the exact Jaccard similarity confirms them."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rensa import RMinHash

from duologue.text.ngrams import Hashes, compute_ngram_hashes, fold_code_points, fold_joined_code_points

SAME_STORY_THRESHOLD = 0.5  # of the Jaccard similarity; such articles must share a split
BAND_COUNT = 40
type Fingerprints = NDArray[np.uint32]  # (articles, BANDS)

_SHINGLE_LENGTH = 5
_ROWS_PER_BAND = 3
_SEED = 1
_ROW_MULTIPLIERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint64)
_BAND_INDEXES = np.arange(BAND_COUNT)
_MAX_CANDIDATES = 8


def hash_shingles(text: str) -> Hashes:
    codes = fold_code_points(text)
    return compute_ngram_hashes(codes, max(1, min(_SHINGLE_LENGTH, len(codes))))


def compute_jaccard_similarity(first: Hashes, second: Hashes) -> float:
    union_count = _count_distinct(np.concatenate([first, second]))
    return (_count_distinct(first) + _count_distinct(second) - union_count) / max(union_count, 1)


def _count_distinct(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return len(ordered) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def compute_fingerprints(shingle_sets: Sequence[Hashes], bands: int = BAND_COUNT) -> Fingerprints:
    """Hash each of `shingle_sets` into `bands` values. At Jaccard similarity J, a band matches with probability J³."""
    if not shingle_sets:
        return np.empty((0, bands), np.uint32)
    offsets = np.cumsum([0, *map(len, shingle_sets)], dtype=np.uint64)
    hashes = np.concatenate(shingle_sets)
    hashes ^= hashes >> np.uint64(32)
    matrix = RMinHash.digest_matrix_from_flat_token_hashes(hashes, offsets, bands * _ROWS_PER_BAND, _SEED)
    minima = np.array(matrix.to_rows(), np.uint64).reshape(-1, bands, _ROWS_PER_BAND)
    return ((minima @ _ROW_MULTIPLIERS) >> np.uint64(8)).astype("<u4")


def compute_text_fingerprints(texts: Sequence[str]) -> Fingerprints:
    """Equal to fingerprinting each `hash_shingles(text)`, with a few array operations for all of `texts`."""
    codes, ends = fold_joined_code_points(texts)
    hashes = compute_ngram_hashes(codes, _SHINGLE_LENGTH)
    return compute_fingerprints(
        [
            hashes[start : end - _SHINGLE_LENGTH + 1] if end - start >= _SHINGLE_LENGTH else hash_shingles(text)
            for text, (start, end) in zip(texts, pairwise([0, *ends]), strict=True)
        ]
    )


def get_min_matching_bands(threshold: float) -> int:
    """Return the band match count four standard deviations below the mean for a pair of similarity `threshold`."""
    probability = threshold**_ROWS_PER_BAND
    return max(1, int(BAND_COUNT * probability - 4 * (BAND_COUNT * probability * (1 - probability)) ** 0.5))


class MinHashIndex:
    """An LSH index of accepted articles, identified by digest. A slot stores the first article that hashes to it."""

    def __init__(self, digests: list[int], fingerprint_rows: Fingerprints, *, threshold: float) -> None:
        self._threshold = threshold
        self._min_matching_bands = get_min_matching_bands(threshold)
        self._digests = digests
        self._rebuild(fingerprint_rows)

    def _rebuild(self, fingerprint_rows: Fingerprints) -> None:
        capacity = 1 << max(12, len(fingerprint_rows).bit_length())
        self._fingerprints = np.zeros((capacity, BAND_COUNT), np.uint32)
        self._fingerprints[: len(fingerprint_rows)] = fingerprint_rows
        self._mask = 2 * capacity - 1
        self._slots = np.full((BAND_COUNT, 2 * capacity), -1, np.int32)
        for band in range(BAND_COUNT):
            self._slots[band, fingerprint_rows[::-1, band] & self._mask] = np.arange(len(fingerprint_rows))[::-1]

    def add(self, digest: int, fingerprint: Fingerprints) -> None:
        count = len(self._digests)
        if count == len(self._fingerprints):
            self._rebuild(self._fingerprints)
        self._digests.append(digest)
        self._fingerprints[count] = fingerprint
        slots = (_BAND_INDEXES, fingerprint & self._mask)
        occupants = self._slots[slots]
        self._slots[slots] = np.where(occupants < 0, count, occupants)

    def find_near_duplicate(
        self, query_shingles: Hashes, fingerprint: Fingerprints, get_text: Callable[[int], str]
    ) -> int | None:
        """Return the digest of an article whose similarity to `query_shingles` reaches the threshold, or None."""
        candidates = self._slots[_BAND_INDEXES, fingerprint & self._mask]
        candidates = candidates[candidates >= 0]
        match_counts = (self._fingerprints[candidates] == fingerprint).sum(axis=1)
        has_enough_matches = match_counts >= self._min_matching_bands
        ranked = sorted(
            set(zip((-match_counts[has_enough_matches]).tolist(), candidates[has_enough_matches].tolist(), strict=True))
        )
        for _negated_count, candidate in ranked[:_MAX_CANDIDATES]:
            digest = self._digests[candidate]
            if compute_jaccard_similarity(query_shingles, hash_shingles(get_text(digest))) >= self._threshold:
                return digest
        return None
