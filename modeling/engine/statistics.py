"""Confidence intervals and paired tests. Articles are resampled, since one article's pairs are not independent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from duologue.errors import BadInput
from modeling.engine.metrics import (
    BERT_P,
    CONTRADICTIONS,
    KNOWLEDGE_MATCHES,
    LOSS,
    LOWER_IS_BETTER,
    METRICS,
    WITHOUT_CONTROLS,
    Tallies,
    compute_scores,
    scores_to_dict,
    summarize_tallies,
)
from modeling.engine.run_directory import read_run

DEFAULT_RESAMPLE_COUNT = 10_000
SIGNIFICANCE_LEVEL = 0.05

_DRAWS_PER_CHUNK = 500_000
_COLUMNS_BY_SIGNATURE: dict[str, int | slice] = {
    "bertscore_signature": slice(BERT_P, None),
    "perplexity_signature": LOSS,
    "grounding_signature": slice(KNOWLEDGE_MATCHES, BERT_P),
    "contradiction_signature": CONTRADICTIONS,
}

type FloatArray = NDArray[np.float64]


class Estimate(NamedTuple):
    """Each array has one entry per metric, NaN where it is not available."""

    value: FloatArray
    standard_error: FloatArray
    degrees_of_freedom: FloatArray

    @property
    def margin(self) -> FloatArray:
        return self.standard_error * scipy.special.stdtrit(self.degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)

    @property
    def p_value(self) -> FloatArray:
        """Two-sided, for the null hypothesis that `value` is 0."""
        with np.errstate(invalid="ignore", divide="ignore"):
            t_statistic = np.where(np.abs(self.value) < 1e-9, 0, np.abs(self.value) / self.standard_error)
        return 2 * scipy.special.stdtr(self.degrees_of_freedom, -t_statistic)

    def get_confidence_interval(self) -> dict[str, FloatArray]:
        return {"low": self.value - self.margin, "high": self.value + self.margin}


def group_by_metric(**columns: FloatArray) -> dict[str, dict[str, float | None]]:
    scores_by_column = {name: scores_to_dict(values) for name, values in columns.items()}
    return {metric: {name: scores[metric] for name, scores in scores_by_column.items()} for metric in METRICS}


class Bootstrap:
    """A paired bootstrap: every run is scored on the same resamples of the articles."""

    def __init__(self, runs: Sequence[Tallies], resample_count: int = DEFAULT_RESAMPLE_COUNT) -> None:
        tallies = np.stack(runs, axis=1)  # [articles, runs, columns]
        rng = np.random.default_rng(0)
        self._article_count = article_count = len(tallies)
        self.scores = compute_scores(tallies.sum(axis=0))  # [runs, metrics]
        chunk_size = max(_DRAWS_PER_CHUNK // article_count, 1)
        samples = []
        for start in range(0, resample_count, chunk_size):
            shape = (min(chunk_size, resample_count - start), article_count)
            article_indexes = rng.integers(article_count, size=shape, dtype=np.int32)
            weights = np.array([np.bincount(row, minlength=article_count) for row in article_indexes], np.float64)
            samples.append(compute_scores(np.tensordot(weights, tallies, 1)))
        self._samples = np.concatenate(samples)  # [resamples, runs, metrics]

    def compute_standard_deviation(self, run_indexes: Sequence[int]) -> FloatArray:
        """The sample standard deviation over the runs at `run_indexes`."""
        return self.scores[run_indexes].std(axis=0, ddof=1) if len(run_indexes) > 1 else np.full(len(METRICS), np.nan)

    def estimate_mean(self, run_indexes: Sequence[int], baseline_indexes: Sequence[int] = ()) -> Estimate:
        """The mean over `run_indexes` minus that over `baseline_indexes`, with the variance of articles and of seeds.

        Student's t, instead of bootstrap percentiles, keeps the false positive rate nominal with few articles.
        """
        value = self.scores[run_indexes].mean(axis=0)
        samples = self._samples[:, run_indexes].mean(axis=1)
        if baseline_indexes:
            value = value - self.scores[baseline_indexes].mean(axis=0)
            samples = samples - self._samples[:, baseline_indexes].mean(axis=1)
        article_count = self._article_count
        if article_count < 2:
            return Estimate(value, value * np.nan, value * np.nan)
        # Each component is a variance and its degrees of freedom.
        # A resample may lack a score's denominator, such as any reply that cites.
        variance = np.ma.masked_invalid(samples).var(axis=0).filled(np.nan)
        components = [(variance * article_count / (article_count - 1), article_count - 1)]
        for indexes in (run_indexes, baseline_indexes):
            if len(indexes) > 1:
                components.append((self.compute_standard_deviation(indexes) ** 2 / len(indexes), len(indexes) - 1))
        total_variance = np.sum([part for part, _degrees in components], axis=0) + 1e-24  # avoids 0 / 0
        # The Welch-Satterthwaite equation.
        denominator = sum(part**2 / degrees for part, degrees in components) + 1e-50
        return Estimate(value, np.sqrt(total_variance), total_variance**2 / denominator)

    def estimate_difference(
        self, run_indexes: Sequence[int], baseline_indexes: Sequence[int]
    ) -> dict[str, dict[str, float | None]]:
        estimate = self.estimate_mean(run_indexes, baseline_indexes)
        return group_by_metric(
            difference=estimate.value, p_value=estimate.p_value, **estimate.get_confidence_interval()
        )


def adjust_comparison(comparison: dict[str, Any], comparison_count: int) -> dict[str, Any]:
    """Adds Bonferroni's p-value for one of `comparison_count` comparisons, and whether that is significant."""
    p_value = None if comparison["p_value"] is None else min(comparison["p_value"] * comparison_count, 1)
    return comparison | {
        "adjusted_p_value": p_value,
        "is_significant": p_value is not None and p_value < SIGNIFICANCE_LEVEL,
    }


def get_verdict(
    metric: str, comparison: dict[str, Any], scores: Sequence[float | None], control_scores: Sequence[float | None]
) -> str:
    """Returns "better", "worse" or "unclear" for the first of two `scores`, or "below_control".

    Neither system is called the better one while a control scores above it, or while no control has that score.
    """
    p_value = comparison.get("adjusted_p_value", comparison["p_value"])
    if p_value is None or p_value >= SIGNIFICANCE_LEVEL:
        return "unclear"
    if metric in WITHOUT_CONTROLS:
        return "better" if (comparison["difference"] < 0) == (metric in LOWER_IS_BETTER) else "worse"
    known_scores = [score for score in control_scores if score is not None]
    if not known_scores:
        return "unclear"
    if max(known_scores) > max(score or 0 for score in scores) + 1e-9:
        return "below_control"
    return "better" if comparison["difference"] > 0 else "worse"


def compare_runs(
    first_directory: Path, second_directory: Path, resample_count: int = DEFAULT_RESAMPLE_COUNT
) -> dict[str, Any]:
    """Each metric of the first run minus that of the second, both under the current signature."""
    runs = [read_run(first_directory), read_run(second_directory)]
    first_record, second_record = (run.record for run in runs)
    if first_record["release_sha256"] != second_record["release_sha256"]:
        raise BadInput(f"Cannot compare {first_directory} and {second_directory}: the runs have different releases.")
    first_tallies, second_tallies = (run.load_article_tallies() for run in runs)
    for name, columns in _COLUMNS_BY_SIGNATURE.items():
        if first_record.get(name) != second_record.get(name):
            first_tallies[..., columns] = np.nan
    comparisons = Bootstrap([first_tallies[0], second_tallies[0]], resample_count).estimate_difference([0], [1])
    scores = [summarize_tallies(first_tallies[0]), summarize_tallies(second_tallies[0])]
    controls = list(map(summarize_tallies, [*first_tallies[1:], *second_tallies[1:]]))
    verdicts = {
        metric: get_verdict(
            metric, comparison, [run[metric] for run in scores], [control[metric] for control in controls]
        )
        for metric, comparison in comparisons.items()
    }
    return {metric: comparison | {"verdict": verdicts[metric]} for metric, comparison in comparisons.items()}
