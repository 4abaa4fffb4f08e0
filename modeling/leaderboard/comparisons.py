"""Tests any two rows of a leaderboard against each other."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb
from typing import Any

import numpy as np
from django.utils.translation import gettext as _
from numpy.typing import NDArray

from corpus.models import Release
from corpus.reports.tables import Table
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.text.bleu import NgramTable, count_clipped_matches
from modeling.engine.metrics import METRIC_LABELS, get_f1_tokenizer
from modeling.engine.settings import CONTROLS
from modeling.engine.statistics import adjust_comparison, get_verdict
from modeling.leaderboard.boards import Board, build_bootstrap, build_leaderboards, select_controls_run
from modeling.leaderboard.tables import VERDICT_LABELS, format_difference_cells, get_difference_header
from modeling.models import Run
from modeling.runs.replies import build_reply_comparison, get_usable_pair_indexes, read_reply_rows

_PAIRS_PER_DIRECTION = 5


def _find_rows(release: Release, row_ids: Sequence[str]) -> tuple[Board, list[dict[str, Any]]]:
    for board in build_leaderboards(release):
        rows = {row["id"]: row for row in board["rows"]}
        if len(set(row_ids) & rows.keys()) == 2:
            return board, [rows[row_id] for row_id in row_ids]
    raise BadInput(_("Choose two different rows of one table."))


def compare_rows(release: Release, first_id: str, second_id: str) -> dict[str, Any]:
    """The first row less the second. Since any pair of rows could have been chosen, all count as comparisons."""
    board, rows = _find_rows(release, [first_id, second_id])
    board_runs = Run.objects.for_lists().in_bulk([run_id for row in board["rows"] for run_id in row["runs"]])
    runs = [board_runs[run_id] for row in rows for run_id in row["runs"]]
    controls_run = select_controls_run([board_runs[run_id] for run_id in sorted(board_runs)])
    bootstrap = build_bootstrap(runs, controls_run, board["contradiction_signature"])
    sides = [
        [runs.index(board_runs[run_id]) for run_id in row["runs"]] or [len(runs) + CONTROLS.index(row["model"])]
        for row in rows
    ]
    differences = bootstrap.estimate_difference(*sides)
    if len({(run.record or {}).get("perplexity_signature") for run in runs}) > 1:
        del differences["perplexity"]
    comparison_count = comb(len(board["rows"]), 2)
    metrics = {}
    for metric, difference in differences.items():
        if difference["difference"] is not None:
            scores = [row["scores"][metric]["mean"] for row in rows]
            control_scores = [row["scores"][metric]["mean"] for row in board["rows"] if row["is_control"]]
            adjusted = adjust_comparison(difference, comparison_count)
            verdict = get_verdict(metric, adjusted, scores, control_scores)
            metrics[metric] = adjusted | {"first": scores[0], "second": scores[1], "verdict": verdict}
    first, second = ({key: row[key] for key in ("id", "label", "preset", "runs")} for row in rows)
    primary_metric = board["primary_metric"] if board["primary_metric"] in metrics else "f1"
    return {
        "first": first,
        "second": second,
        "comparison_count": comparison_count,
        "primary_metric": primary_metric,
        "metrics": metrics,
    }


def build_comparison_table(comparison: dict[str, Any]) -> Table:
    header = [
        "",
        comparison["first"]["label"],
        comparison["second"]["label"],
        *get_difference_header(),
        _("Conclusion"),
    ]
    rows = [
        [
            METRIC_LABELS[metric],
            row["first"],
            row["second"],
            *format_difference_cells(row),
            str(VERDICT_LABELS[row["verdict"]]),
        ]
        for metric, row in comparison["metrics"].items()
    ]
    note = _(
        "The adjusted p-value decides. It is multiplied by the %(count)s pairs of rows that could have been chosen "
        "(Bonferroni); the interval is not adjusted."
    )
    return Table(
        "comparison", _("The first less the second"), header, rows, [note % {"count": comparison["comparison_count"]}]
    )


@lru_cache(maxsize=12)
def _compute_pair_f1(run: Run, replies_key: str) -> NDArray[np.float64]:
    """`replies_key` is for the cache, since `run` is hashed by its id alone."""
    record = run.record or {}
    rows = read_reply_rows(run, range(record["pairs"]["test"]))
    units = NgramTable(
        map(get_f1_tokenizer(record["language"]), (row[key] for row in rows for key in ("reply", "gold")))
    )
    replies, golds = np.arange(2 * len(rows)).reshape(-1, 2).T
    return (
        200
        * count_clipped_matches(units.unigrams, replies, golds)
        / (units.lengths[replies] + units.lengths[golds]).clip(min=1)
    )


def find_differing_pairs(comparison: dict[str, Any], user: User) -> list[dict[str, Any]]:
    """The test pairs on which each row's first run leads most in F1. Empty for a control or a blinded run."""
    run_ids = [run_id for side in ("first", "second") for run_id in comparison[side]["runs"][:1]]
    readable_runs = Run.objects.readable_by(user).for_lists().in_bulk(run_ids)
    if len(readable_runs) < 2:
        return []
    runs = [readable_runs[run_id] for run_id in run_ids]
    differences = np.subtract(*(_compute_pair_f1(run, run.replies_key) for run in runs))
    usable = np.array(get_usable_pair_indexes(runs[0]), np.int64)
    ordered = usable[np.argsort(-differences[usable], kind="stable")].tolist()
    indexes = [index for index in ordered[:_PAIRS_PER_DIRECTION] if differences[index] > 0]
    indexes += [index for index in ordered[::-1][:_PAIRS_PER_DIRECTION] if differences[index] < 0]
    pairs = build_reply_comparison(runs, indexes)
    return [pair | {"f1_difference": float(differences[index])} for pair, index in zip(pairs, indexes, strict=True)]
