"""Scores, from 0 to 100 except perplexity. They derive from sums, so any sample of the pairs is cheap to score."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import scipy
from numpy.typing import NDArray

from duologue.text.bleu import (
    BIGRAM_COUNT_COLUMN,
    BLEU_COLUMN_COUNT,
    WORD_COUNT_COLUMN,
    NgramTable,
    compute_bleu_scores,
    count_clipped_matches,
    get_bleu_signature,
)
from duologue.text.words import get_tokenizer

METRIC_LABELS = {
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "distinct1": "DIST-1",
    "distinct2": "DIST-2",
    "f1": "F1",
    "bert_p": "BERT-P",
    "bert_r": "BERT-R",
    "bert_f": "BERT-F",
    "perplexity": "PPL",
    "knowledge_f1": "KF1",
    "citation_rate": "Cite%",
    "support_score": "Support",
    "conflict_rate": "Conflict%",
    "contradiction_rate": "Contradict%",
}
METRICS = tuple(METRIC_LABELS)
FAITHFULNESS_METRICS = METRICS[METRICS.index("knowledge_f1") :]
LOWER_IS_BETTER = ("perplexity", "conflict_rate", "contradiction_rate")
WITHOUT_CONTROLS = ("citation_rate", "support_score", *LOWER_IS_BETTER)
# Silence or copying wins the others, so they must not rank a leaderboard.
PRIMARY_METRIC_LABELS = {name: METRIC_LABELS[name] for name in METRICS[: METRICS.index("knowledge_f1") + 1]}
DEFAULT_PRIMARY_METRIC = "f1"

type Tallies = NDArray[np.float64]

# Stored with each run's tallies, so never rename one. BLEU's counts come first. "characters" are F1's units.
COLUMN_NAMES = (
    "matches_1", "matches_2", "words", "bigrams", "reference_words", "types_1", "types_2",
    "shared_characters", "characters", "pairs", "loss", "loss_tokens", "knowledge_matches", "knowledge_units",
    "grounded_pairs", "citing", "support", "conflicts", "nli_pairs", "contradictions", "bert_p", "bert_r", "bert_f",
)  # fmt: skip
COLUMN_COUNT = len(COLUMN_NAMES)
(
    TYPES_1, TYPES_2, SHARED_UNITS, UNITS, PAIRS, LOSS, LOSS_TOKENS, KNOWLEDGE_MATCHES, KNOWLEDGE_UNITS,
    GROUNDED_PAIRS, CITING, SUPPORT, CONFLICTS, NLI_PAIRS, CONTRADICTIONS, BERT_P, BERT_R, BERT_F,
) = range(BLEU_COLUMN_COUNT, COLUMN_COUNT)  # fmt: skip


def load_tallies(content: bytes | memoryview, column_names: Sequence[str]) -> Tallies:
    """Returns the current `COLUMN_NAMES`. A column that was not stored is NaN, as are only the metrics that need it."""
    stored = np.frombuffer(content, "<f8").reshape(-1, len(column_names))
    columns = dict(zip(column_names, stored.T, strict=True))
    return np.column_stack([columns.get(name, np.full(len(stored), np.nan)) for name in COLUMN_NAMES])


def get_f1_tokenizer(language: str) -> Callable[[str], Sequence[str]]:
    """Chinese counts characters, as the paper does. English counts words, since letters would reward gibberish."""
    if language == "zh":
        return lambda text: "".join(text.split())
    tokenize = get_tokenizer(language)
    return lambda text: [word for word in tokenize(text.lower()) if any(map(str.isalnum, word))]


def compute_tallies(
    replies_by_system: Sequence[Sequence[str]],
    references: Sequence[str],
    *,
    language: str,
    groups: Sequence[str] | None = None,
    bert_scores: NDArray[np.float64] | None = None,
) -> Tallies:
    """Returns [systems, groups of pairs sorted by name, columns]. Without `groups`, all pairs are one group.

    `bert_scores` is [systems, pairs, 3]. Each distinct text is tokenized once, whichever systems have it.
    """
    row_by_text = {text: row for row, text in enumerate(dict.fromkeys(chain(references, *replies_by_system)))}
    words = NgramTable(map(get_tokenizer(language), row_by_text))
    units = NgramTable(map(get_f1_tokenizer(language), row_by_text))
    reference_rows, *rows_by_system = (
        np.fromiter(map(row_by_text.__getitem__, texts), np.int64) for texts in (references, *replies_by_system)
    )
    group_names = groups or [""] * len(references)
    index_by_group = {name: index for index, name in enumerate(sorted(set(group_names)))}
    group_indexes = np.fromiter(map(index_by_group.__getitem__, group_names), np.int64)
    tallies = np.empty((len(rows_by_system), len(index_by_group), COLUMN_COUNT))
    for system, rows in enumerate(rows_by_system):
        pair_tallies = np.full((len(references), COLUMN_COUNT), np.nan)
        pair_tallies[:, :BLEU_COLUMN_COUNT] = words.count_matches(rows, reference_rows)
        pair_tallies[:, SHARED_UNITS] = count_clipped_matches(units.unigrams, rows, reference_rows)
        pair_tallies[:, UNITS] = units.lengths[rows] + units.lengths[reference_rows]
        pair_tallies[:, PAIRS] = 1
        if bert_scores is not None:
            pair_tallies[:, BERT_P:] = bert_scores[system]
        tallies[system] = np.column_stack([np.bincount(group_indexes, column) for column in pair_tallies.T])
        for column, counts in ((TYPES_1, words.unigrams), (TYPES_2, words.bigrams)):
            tallies[system, :, column] = _count_distinct_ngrams(counts, rows, group_indexes)
    return tallies


def _count_distinct_ngrams(
    counts: "scipy.sparse.csr_array", rows: NDArray[np.int64], group_indexes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Each group's count is the n-grams that occur only in it, plus an equal share of those in several groups.

    The counts sum to the number of distinct n-grams. They let DISTINCT be resampled, where a group sampled twice
    would otherwise count as repetition.
    """
    group_count = int(group_indexes.max()) + 1
    distinct_rows, row_groups = _find_exclusive_groups(rows, group_indexes)
    selected = counts[distinct_rows]
    _ngrams, ngram_groups = _find_exclusive_groups(selected.indices, np.repeat(row_groups, np.diff(selected.indptr)))
    group_counts = np.bincount(ngram_groups + 1, minlength=group_count + 1)
    return group_counts[1:] + group_counts[0] / group_count


def _find_exclusive_groups(
    keys: NDArray[np.int64], groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the distinct `keys`, and for each its only group, or -1 if it has several."""
    distinct_keys, first_indexes, inverse = np.unique(keys, return_index=True, return_inverse=True)
    key_groups = groups[first_indexes]
    key_groups[inverse[groups != key_groups[inverse]]] = -1
    return distinct_keys, key_groups


def compute_scores(sums: Tallies) -> NDArray[np.float64]:
    """[..., columns] -> [..., metrics], with NaN where a score is not available."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = [
            100 * sums[..., TYPES_1] / sums[..., WORD_COUNT_COLUMN],
            100 * sums[..., TYPES_2] / sums[..., BIGRAM_COUNT_COLUMN],
            200 * sums[..., SHARED_UNITS] / sums[..., UNITS],
            *(sums[..., column] / sums[..., PAIRS] for column in (BERT_P, BERT_R, BERT_F)),
            np.exp(sums[..., LOSS] / sums[..., LOSS_TOKENS]),
            200 * sums[..., KNOWLEDGE_MATCHES] / sums[..., KNOWLEDGE_UNITS],
            100 * sums[..., CITING] / sums[..., GROUNDED_PAIRS],
            sums[..., SUPPORT] / sums[..., CITING],
            100 * sums[..., CONFLICTS] / sums[..., GROUNDED_PAIRS],
            100 * sums[..., CONTRADICTIONS] / sums[..., NLI_PAIRS],
        ]
    scores = np.stack([compute_bleu_scores(sums, 1), compute_bleu_scores(sums, 2), *ratios], axis=-1)
    return np.where(np.isfinite(scores), scores, np.nan)


def scores_to_dict(values: NDArray[np.float64]) -> dict[str, float | None]:
    """A score that is not available (NaN) becomes None."""
    return {name: None if np.isnan(value) else float(value) for name, value in zip(METRICS, values, strict=True)}


def summarize_tallies(tallies: Tallies) -> dict[str, float | None]:
    """The scores of [groups, columns]."""
    return scores_to_dict(compute_scores(tallies.sum(axis=0)))


def get_perplexity_signature(vocabulary: Sequence[str], max_reply_tokens: int) -> str:
    """Perplexity is per token, so only models with the same vocabulary can be compared."""
    return f"vocabulary:{hashlib.sha256(repr(vocabulary).encode()).hexdigest()[:8]}|reply_tokens:{max_reply_tokens}"


def get_metrics_signature(language: str) -> str:
    return f"{get_bleu_signature(language)}|f1:{'characters' if language == 'zh' else 'words'}"
