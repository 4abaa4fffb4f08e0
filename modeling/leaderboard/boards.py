"""A release's leaderboard: one row for the runs that differ only in seed, and with-doc against without-doc tests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from django.db import transaction

from corpus.models import Release
from duologue.accounts.audit import save_settings
from duologue.accounts.models import User
from duologue.text.grounding import get_grounding_signature
from modeling.engine.metrics import CONTRADICTIONS, DEFAULT_PRIMARY_METRIC, scores_to_dict
from modeling.engine.settings import CONTROLS, Settings
from modeling.engine.statistics import Bootstrap, get_verdict, group_by_metric
from modeling.models import LeaderboardSettings, Run
from modeling.runs.rescoring import ensure_current_scores
from modeling.studies.results import compute_manual_scores

type Board = dict[str, Any]
type RunsByRow = dict[tuple[bytes, bool], dict[int, Run]]  # (the other settings as JSON, with_doc) -> seed -> run


@transaction.atomic
def set_primary_metric(*, project_id: int, actor: User, primary_metric: str) -> None:
    settings, _created = LeaderboardSettings.objects.get_or_create(project_id=project_id)
    settings.primary_metric = primary_metric
    save_settings(settings, ["primary_metric"], actor)


def build_leaderboards(release: Release) -> list[Board]:
    """Returns one board for each pair of scoring signatures, the latest first."""
    ensure_current_scores(release)
    metric = LeaderboardSettings.get_for_project(release.project_id).primary_metric
    runs = Run.objects.filter(release=release).finished().listed().defer("log", "curve", "tallies", "control_tallies")
    groups = _group_by_signatures(list(runs.exclude(control_tallies=None).order_by("id")))
    boards = [_build_board(*signatures, group_runs, release, metric) for signatures, group_runs in groups.items()]
    return boards[::-1]


def _group_by_signatures(runs: Sequence[Run]) -> dict[tuple[str, str | None], list[Run]]:
    """A run without BERTScore joins the group of the latest run that has BERTScore and the same `signature`."""
    run_signatures = [(run, run.record["signature"], run.record["bertscore_signature"]) for run in runs if run.record]
    latest_bertscore_signatures = {
        signature: bertscore_signature for _run, signature, bertscore_signature in run_signatures if bertscore_signature
    }
    groups = defaultdict(list)
    for run, signature, bertscore_signature in run_signatures:
        groups[signature, bertscore_signature or latest_bertscore_signatures.get(signature)].append(run)
    return groups


def _get_row_key(run: Run) -> tuple[bytes, bool]:
    row_settings = run.settings_dict | {"seed": None, "with_doc": None, "beam": None}
    row_settings |= {
        "recipe": (run.record or {}).get("recipe"),
        "upload": run.is_uploaded and run.pk,
        "train_on": run.train_on,
    }
    return orjson.dumps(row_settings, option=orjson.OPT_SORT_KEYS), run.with_doc


def _group_into_rows(runs: Sequence[Run]) -> RunsByRow:
    """Of a row's runs with the same seed, uses the last in `runs` that has BERTScore, or else the last."""
    rows: RunsByRow = {_get_row_key(run): {} for run in runs}
    for run in sorted(runs, key=lambda run: bool((run.record or {})["bertscore_signature"])):
        rows[_get_row_key(run)][run.seed] = run
    return rows


@lru_cache(maxsize=8)
def _load_bootstrap(runs: tuple[tuple[str, str | None, bool], ...], controls_key: str) -> Bootstrap:
    """The `runs`, and then the controls.

    Each run is its storage key, its grounding signature (rescoring changes both that and the tallies), and whether its
    contradictions were found by the board's NLI model.
    """
    stored_runs = Run.objects.filter(key__in=[run[0] for run in runs] + [controls_key])
    tallies = {
        run.key: run.get_tallies() for run in stored_runs.only("key", "tallies", "control_tallies", "tally_columns")
    }
    for key, _signature, has_same_model in runs:
        if not has_same_model:
            tallies[key][..., CONTRADICTIONS] = np.nan
    return Bootstrap([*(tallies[run[0]][0] for run in runs), *tallies[controls_key][1:]])


def build_bootstrap(runs: Sequence[Run], controls_run: Run, nli_signature: str | None) -> Bootstrap:
    """Has `runs` in order, and then the controls as `controls_run` scored them."""
    records = [(run.key, run.record or {}) for run in runs]
    versions = (
        (key, record.get("grounding_signature"), record.get("contradiction_signature") == nli_signature)
        for key, record in records
    )
    return _load_bootstrap(tuple(versions), controls_run.key)


def select_controls_run(runs: Sequence[Run]) -> Run:
    return max(reversed(runs), key=lambda run: (run.record or {})["controls"]["echo"]["bert_f"] is not None)


def _summarize_row(bootstrap: Bootstrap, indexes: list[int], run: Run) -> dict[str, Any]:
    mean = bootstrap.estimate_mean(indexes)
    spread = bootstrap.compute_standard_deviation(indexes)
    return {key: value for key, value in run.settings_dict.items() if key != "seed"} | {
        "id": str(run.pk or run.model),
        "label": run.label,
        "train_on": run.train_on,
        "is_control": run.model in CONTROLS,
        "scores": group_by_metric(mean=mean.value, spread=spread, **mean.get_confidence_interval()),
        "seeds": [0],
        "runs": [],
        "manual": None,
    }


def _build_board(
    signature: str, bertscore_signature: str | None, runs: Sequence[Run], release: Release, metric: str
) -> Board:
    rows = _group_into_rows(runs)
    scored_runs = [run for runs_by_seed in rows.values() for run in runs_by_seed.values()]
    index_by_key = {run.key: index for index, run in enumerate(scored_runs)}
    nli_signature = next(filter(None, ((run.record or {}).get("contradiction_signature") for run in runs[::-1])), None)
    bootstrap = build_bootstrap(scored_runs, select_controls_run(runs), nli_signature)
    runs_by_key = defaultdict(list)  # with repeated runs, since a study may have rated any of them
    for run in runs:
        runs_by_key[_get_row_key(run)].append(run)
    mean_grades = compute_manual_scores(release, [runs_by_key[key] for key in rows])
    summaries = {}
    for (row_key, runs_by_seed), mean_grade in zip(rows.items(), mean_grades, strict=True):
        row_runs = [runs_by_seed[seed] for seed in sorted(runs_by_seed)]
        summaries[row_key] = _summarize_row(bootstrap, [index_by_key[run.key] for run in row_runs], row_runs[0]) | {
            "seeds": sorted(runs_by_seed),
            "runs": [run.pk for run in row_runs],
            "manual": mean_grade,
        }
    controls = [
        _summarize_row(bootstrap, [index], Run(**asdict(Settings(model))))
        for index, model in enumerate(CONTROLS, len(index_by_key))
    ]
    run_models = {run.model for run in runs}
    all_rows = [*summaries.values(), *(row for row in controls if row["model"] not in run_models)]
    control_scores = [row["scores"][metric]["mean"] for row in controls]
    comparisons = []
    for (settings_key, with_doc), runs_by_seed in rows.items():
        baseline_by_seed = rows.get((settings_key, False), {})
        common_seeds = sorted(runs_by_seed.keys() & baseline_by_seed.keys())
        if not with_doc or not common_seeds:
            continue
        sides = [[index_by_key[side[seed].key] for seed in common_seeds] for side in (runs_by_seed, baseline_by_seed)]
        differences = bootstrap.estimate_difference(*sides)
        scores = [scores_to_dict(bootstrap.scores[indexes].mean(axis=0))[metric] for indexes in sides]
        comparisons.append(
            {
                "without": summaries[settings_key, False],
                "with": summaries[settings_key, True],
                "seeds": common_seeds,
                "differences": differences,
                "verdict": get_verdict(metric, differences[metric], scores, control_scores),
            }
        )
    # Only twins share a vocabulary, so perplexity gives verdicts and no ranks.
    ranking_metric = DEFAULT_PRIMARY_METRIC if metric == "perplexity" else metric
    record = runs[0].record or {}
    return {
        "signature": signature,
        "bertscore_signature": bertscore_signature,
        "grounding_signature": get_grounding_signature(),
        "contradiction_signature": nli_signature,
        "primary_metric": metric,
        "ranking_metric": ranking_metric,
        "test_pairs": record["pairs"]["test"],
        "test_pairs_with_article_text": record["pairs_with_article_text"]["test"],
        "rows": sorted(all_rows, key=lambda row: -(row["scores"][ranking_metric]["mean"] or 0)),
        "twins": comparisons,
    }
