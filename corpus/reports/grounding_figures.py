"""The report's figures on citations and conflicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus.reports import counting
from corpus.reports.count_cache import DialogueCounts
from duologue.text.grounding import get_grounding_signature

COVERAGE_BIN_WIDTH = 10


def _select_rows_with_text(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    return rows[rows[:, counting.SENTENCES_COLUMN] > 0]


def compute_grounding_rates(rows: NDArray[np.int32]) -> dict[str, Any]:
    totals = _select_rows_with_text(rows).sum(axis=0, dtype=np.int64).tolist()
    utterance_count, cited_count = totals[counting.UTTERANCES_COLUMN], totals[counting.CITING_COLUMN]
    return {
        "grounded_rate": 100 * cited_count / utterance_count if utterance_count else None,
        "support_score": totals[counting.SUPPORT_COLUMN] / 10 / cited_count if cited_count else None,
        "conflict_rate": 100 * totals[counting.CONFLICTS_COLUMN] / utterance_count if utterance_count else None,
    }


def summarize_grounding(counts: DialogueCounts) -> dict[str, Any] | None:
    """Covers the dialogues whose article has text, and is None without any."""
    rows = _select_rows_with_text(counts.rows)
    if not rows[:, counting.UTTERANCES_COLUMN].any():
        return None
    coverages = 100 * rows[:, counting.CITED_SENTENCES_COLUMN] / rows[:, counting.SENTENCES_COLUMN]
    bin_count = 100 // COVERAGE_BIN_WIDTH
    coverage_bins = (coverages // COVERAGE_BIN_WIDTH).astype(int).clip(max=bin_count - 1)
    position_counts = counts.sums[counting.POSITION_SLICE].clip(min=1)
    return {
        **compute_grounding_rates(rows),
        "article_coverage": float(coverages.mean()),
        "grounded_by_position": (100 * counts.sums[counting.CITING_POSITION_SLICE] / position_counts).tolist(),
        "coverage_histogram": np.bincount(coverage_bins, minlength=bin_count).tolist(),
        "left_out": len(counts.rows) - len(rows),
        "signature": get_grounding_signature(),
    }
