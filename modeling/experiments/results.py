"""An experiment's scores and tests, once all its runs have finished."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from corpus.models import Release
from modeling.engine.metrics import METRICS
from modeling.engine.statistics import Bootstrap, adjust_comparison, group_by_metric
from modeling.leaderboard.boards import build_bootstrap, select_controls_run
from modeling.models import Experiment, Run
from modeling.runs.rescoring import ensure_current_scores

type Arm = dict[str, Any]


def get_experiment_runs(experiment: Experiment) -> dict[int, Run]:
    return Run.objects.for_lists().in_bulk([run_id for arm in experiment.arms or () for run_id in arm["runs"]])


def _iter_tested_pairs(experiment: Experiment, arms: list[Arm]) -> Iterator[tuple[Arm, Arm]]:
    """`arms` share a test release. Yields each arm with its baseline."""
    if experiment.kind == Experiment.Kind.CURVE:
        yield arms[-1], arms[-2]
    elif experiment.kind == Experiment.Kind.BENEFIT:
        yield from ((arms[0], baseline) for baseline in arms[1:])


def _summarize_arm(arm: Arm, runs: list[Run], bootstrap: Bootstrap, indexes: list[int]) -> Arm:
    mean = bootstrap.estimate_mean(indexes)
    records = [run.record or {} for run in runs]
    counts = {
        key: round(fmean(record[key] for record in records)) if key in records[0] else None
        for key in ("train_pair_count", "train_token_count", "excluded_dialogue_count")
    }
    return arm | counts | {"scores": group_by_metric(mean=mean.value, **mean.get_confidence_interval())}


def compute_experiment_results(experiment: Experiment) -> dict[str, Any] | None:
    """None until every run has finished."""
    releases = (
        Release.objects.select_related("project")
        .defer("revision_ids", "report", "manifest")
        .in_bulk(experiment.release_ids)
    )
    for release in releases.values():
        ensure_current_scores(release)
    runs_by_id = get_experiment_runs(experiment)
    if not experiment.arms or not all(run.key for run in runs_by_id.values()):
        return None
    summaries, comparisons, controls = [], [], []
    for test_id in dict.fromkeys(arm["test"] for arm in experiment.arms):
        arms = [arm for arm in experiment.arms if arm["test"] == test_id]
        run_ids = [run_id for arm in arms for run_id in arm["runs"]]
        runs = [runs_by_id[run_id] for run_id in run_ids]
        controls_run = select_controls_run(runs)
        bootstrap = build_bootstrap(runs, controls_run, (runs[0].record or {}).get("contradiction_signature"))
        indexes = {id(arm): list(map(run_ids.index, arm["runs"])) for arm in arms}
        summaries += [
            _summarize_arm(arm, [runs[index] for index in indexes[id(arm)]], bootstrap, indexes[id(arm)])
            for arm in arms
        ]
        scores = [row[experiment.metric] for row in (controls_run.record or {})["controls"].values()]
        controls.append({"test": test_id, "score": max(filter(None, scores), default=None)})
        means = {id(arm): bootstrap.scores[indexes[id(arm)], METRICS.index(experiment.metric)].mean() for arm in arms}
        comparisons += [
            {"test": test_id, "arm": arm, "baseline": baseline}
            | {"is_below_control": bool(max(means[id(arm)], means[id(baseline)]) < (controls[-1]["score"] or 0))}
            | bootstrap.estimate_difference(indexes[id(arm)], indexes[id(baseline)])[experiment.metric]
            for arm, baseline in _iter_tested_pairs(experiment, arms)
        ]
    return {
        "kind": experiment.kind,
        "model": runs_by_id[experiment.arms[0]["runs"][0]].model_label,
        "metric": experiment.metric,
        "releases": {str(release_id): releases[release_id].label for release_id in experiment.release_ids},
        "arms": summaries,
        "best_controls": controls,
        "comparisons": [adjust_comparison(comparison, len(comparisons)) for comparison in comparisons],
    }
