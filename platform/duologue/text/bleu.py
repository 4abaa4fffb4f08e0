"""BLEU from per-segment counts, so that the score of any subset of segments is cheap to compute."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import scipy  # loads its submodules on first use, which keeps start-up short
from numpy.typing import ArrayLike, NDArray

from duologue.text.ngrams import compute_ngram_hashes
from duologue.text.words import get_tokenizer_signature

# The columns of a row of counts.
UNIGRAM_MATCHES_COLUMN, BIGRAM_MATCHES_COLUMN, WORD_COUNT_COLUMN, BIGRAM_COUNT_COLUMN, REFERENCE_LENGTH_COLUMN = range(
    5
)
BLEU_COLUMN_COUNT = 5


class NgramTable:
    """The n-gram counts of tokenized texts, as sparse matrices with a row for each text and a column for each hash."""

    def __init__(self, texts: Iterable[Sequence[str]]) -> None:
        hashes_by_text = [np.fromiter(map(hash, text), np.int64, len(text)) for text in texts]
        self._word_hashes = np.concatenate(hashes_by_text).view(np.uint64)
        self.lengths = np.array(list(map(len, hashes_by_text)), np.int64)

    @cached_property
    def unigrams(self) -> "scipy.sparse.csr_array":
        return _count_hashes(self._word_hashes, self.lengths)

    @cached_property
    def bigrams(self) -> "scipy.sparse.csr_array":
        starts_bigram = np.ones(len(self._word_hashes), bool)
        starts_bigram[np.cumsum(self.lengths)[self.lengths > 0] - 1] = False
        hashes = compute_ngram_hashes(self._word_hashes, 2)[starts_bigram[:-1]]
        return _count_hashes(hashes, np.maximum(self.lengths - 1, 0))

    def count_matches(self, hypotheses: ArrayLike, references: ArrayLike) -> NDArray[np.int64]:
        """Return a row of BLEU's counts for each pair of `hypotheses` and `references`, which index the texts."""
        hypothesis_rows, reference_rows = np.array(hypotheses, np.int64), np.array(references, np.int64)
        matches = [
            count_clipped_matches(counts, hypothesis_rows, reference_rows) for counts in (self.unigrams, self.bigrams)
        ]
        word_counts = self.lengths[hypothesis_rows]
        columns = [*matches, word_counts, np.maximum(word_counts - 1, 0), self.lengths[reference_rows]]
        return np.column_stack(columns).astype(np.int64)


def _count_hashes(hashes: NDArray[np.uint64], row_sizes: NDArray[np.int64]) -> "scipy.sparse.csr_array":
    columns = (hashes >> np.uint64(2)).view(np.int64)
    starts = np.concatenate([[0], np.cumsum(row_sizes)])
    counts = scipy.sparse.csr_array((np.ones(len(columns), np.int32), columns, starts), shape=(len(row_sizes), 1 << 62))
    counts.sum_duplicates()
    return counts


def count_clipped_matches(
    counts: "scipy.sparse.csr_array", first_rows: NDArray[np.int64], second_rows: NDArray[np.int64]
) -> NDArray[np.int64]:
    return counts[first_rows].minimum(counts[second_rows]).sum(axis=1)


def count_ngram_matches(
    texts: Iterable[list[str]], hypotheses: Sequence[int], references: Sequence[int]
) -> NDArray[np.int64]:
    return NgramTable(texts).count_matches(hypotheses, references)


def compute_bleu_scores(counts: NDArray[np.number], order: int) -> NDArray[np.float64]:
    """Cumulative BLEU-1 or BLEU-2 of each row of counts, with sacrebleu's brevity penalty and smoothing."""
    word_counts, unigram_matches, bigram_counts = (
        counts[..., WORD_COUNT_COLUMN],
        counts[..., UNIGRAM_MATCHES_COLUMN],
        counts[..., BIGRAM_COUNT_COLUMN],
    )
    precision = unigram_matches / np.maximum(word_counts, 1)
    if order == 2:
        precision = np.sqrt(
            precision
            * (bigram_counts > 0)
            * np.maximum(counts[..., BIGRAM_MATCHES_COLUMN], 0.5)
            / np.maximum(bigram_counts, 1)
        )
    return (
        100 * precision * np.exp(np.minimum(1 - counts[..., REFERENCE_LENGTH_COLUMN] / np.maximum(word_counts, 1), 0))
    )


def compute_bleu(counts: NDArray[np.integer], order: int) -> float:
    """Return the BLEU score of one row of `counts`, which may be a sum of rows."""
    return float(compute_bleu_scores(counts, order))


def get_bleu_signature(language: str) -> str:
    return f"words:{get_tokenizer_signature(language)}|case:mixed|bleu:corpus,smooth-exp"
