"""Win rates and Bradley-Terry scores. A tie is half a win, and whole clusters of items are resampled."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from math import ceil, comb, sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeling.engine.statistics import SIGNIFICANCE_LEVEL, adjust_comparison

POWER = 0.8

_RESAMPLE_COUNT = 2000
_PRIOR_WINS = 0.5  # for each side of every pair, so that a source that always wins has a finite score
_ITERATIONS = 200
_MAX_EXACT_CLUSTERS = 20


class Outcome(NamedTuple):
    """Of one item. The sources are indexes."""

    first: int
    second: int
    first_score: float  # from 0 for a loss to 1 for a win; the mean over its raters
    cluster: Hashable


def compute_sample_size(win_rate: float, comparison_count: int = 1) -> int:
    """The items with which a true `win_rate` is significant with the probability `POWER`, if none is a tie."""
    z_level, z_power = map(NormalDist().inv_cdf, (1 - SIGNIFICANCE_LEVEL / comparison_count / 2, POWER))
    return ceil(((z_level / 2 + z_power * sqrt(win_rate * (1 - win_rate))) / (win_rate - 0.5)) ** 2)


def fit_bradley_terry(wins: NDArray[np.float64]) -> NDArray[np.float64]:
    """[..., winner, loser] -> [..., source], as log-odds with mean 0, by Newman's (2023) iteration."""
    size = wins.shape[-1]
    wins = wins + _PRIOR_WINS * (1 - np.eye(size))
    strengths = np.ones(wins.shape[:-1])
    for _ in range(_ITERATIONS):
        previous = strengths.copy()
        for index in range(size):
            totals = strengths[..., [index]] + strengths
            gains = (wins[..., index, :] * strengths / totals).sum(axis=-1)
            strengths[..., index] = gains / (wins[..., :, index] / totals).sum(axis=-1)
        if np.allclose(strengths, previous, rtol=1e-7, atol=0):
            break
    scores = np.log(strengths)
    return scores - scores.mean(axis=-1, keepdims=True)


def _get_interval(samples: NDArray[np.float64], cluster_count: int) -> dict[str, float | None]:
    samples = samples[np.isfinite(samples)]
    low, high = np.percentile(samples, [2.5, 97.5]).tolist() if cluster_count > 1 and len(samples) else (None, None)
    return {"low": low, "high": high}


def summarize_outcomes(outcomes: Sequence[Outcome], source_count: int, question_count: int) -> dict[str, Any]:
    """The p-value is that of flipping each cluster's sides at random, adjusted for all pairs and questions."""
    rng = np.random.default_rng(0)
    indexes = {cluster: index for index, cluster in enumerate(dict.fromkeys(row.cluster for row in outcomes))}
    size = max(len(indexes), 1)
    wins = np.zeros((size, source_count, source_count))
    for row in outcomes:
        wins[indexes[row.cluster], row.first, row.second] += row.first_score
        wins[indexes[row.cluster], row.second, row.first] += 1 - row.first_score
    totals = wins.sum(axis=0)
    # Two added clusters, with one win each way, keep an interval open when all outcomes are alike.
    one_way = np.triu(np.ones((source_count, source_count)), 1)
    pool = np.concatenate([wins, [one_way, one_way.T]])
    resampled: Any = np.tensordot(
        rng.multinomial(len(pool), np.full(len(pool), 1 / len(pool)), _RESAMPLE_COUNT), pool, 1
    )
    pairs = []
    for first, second in combinations(range(source_count), 2):
        scores = [
            row.first_score if row.first == first else 1 - row.first_score
            for row in outcomes
            if {row.first, row.second} == {first, second}
        ]
        if not scores:
            continue
        if sum(scores) < len(scores) / 2:  # the winner is named first
            first, second, scores = second, first, [1 - score for score in scores]
        margins = wins[:, first, second] - wins[:, second, first]
        with np.errstate(invalid="ignore"):
            rates = 100 * resampled[:, first, second] / (resampled[:, first, second] + resampled[:, second, first])
        summary = {
            "first": first,
            "second": second,
            "win_rate": 100 * sum(scores) / len(scores),
            **_get_interval(rates, size),
        }
        summary |= {
            "wins": sum(score > 0.5 for score in scores),
            "ties": scores.count(0.5),
            "losses": sum(score < 0.5 for score in scores),
        }
        comparison_count = comb(source_count, 2) * question_count
        pairs.append(
            adjust_comparison(summary | {"p_value": _compute_p_value(margins[margins != 0])}, comparison_count)
        )
    samples = fit_bradley_terry(resampled)
    scores_by_source = [
        {"score": score, **_get_interval(samples[:, index], size)}
        for index, score in enumerate(fit_bradley_terry(totals).tolist())
    ]
    return {"pairs": pairs, "bradley_terry": scores_by_source if outcomes else []}


def _compute_p_value(margins: NDArray[np.float64]) -> float:
    """Exact for a few clusters, and from the normal distribution for more."""
    if len(margins) > _MAX_EXACT_CLUSTERS:
        return 2 * NormalDist().cdf(-abs(margins.sum()) / sqrt((margins**2).sum()))
    sums = np.zeros(1)
    for margin in margins:
        sums = np.concatenate([sums + margin, sums - margin])
    return float((np.abs(sums) >= abs(margins.sum()) - 1e-9).mean())
