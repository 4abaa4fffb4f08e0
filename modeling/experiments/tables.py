"""An experiment's results as sentences, tables and a chart, in the active language."""

from typing import Any

from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from corpus.reports.chart_files import BOTTOM, HEIGHT, LEFT, WIDTH
from corpus.reports.tables import Table
from duologue.ui.axes import compute_axis_ticks
from modeling.engine.metrics import METRIC_LABELS
from modeling.leaderboard.tables import format_difference_cells, get_difference_header, summarize_difference
from modeling.models import Experiment

type Results = dict[str, Any]


def _name_release(results: Results, release_id: int) -> str:
    return results["releases"][str(release_id)]


def _name_arm(results: Results, arm: dict[str, Any]) -> str:
    if results["kind"] == Experiment.Kind.CURVE:
        return f"{arm['percent']}%"
    return _name_release(results, arm["train"]) if arm["train"] else _("no tuning")


def _format_score(score: dict[str, Any]) -> str | None:
    if score["low"] is None:
        return None if score["mean"] is None else f"{score['mean']:.2f}"
    return f"{score['mean']:.2f} ({max(score['low'], 0):.1f}–{min(score['high'], 100):.1f})"


def describe_comparisons(results: Results) -> list[dict[str, str]]:
    conclusions = []
    for row in results["comparisons"]:
        verdict = ("better" if row["difference"] > 0 else "worse") if row["is_significant"] else "unclear"
        words = {
            "better": _("significantly better"),
            "worse": _("significantly worse"),
            "unclear": _("no clear difference"),
        }
        if row["is_significant"] and row["is_below_control"]:
            verdict, words["below_control"] = (
                "below_control",
                _("%(verdict)s, but a control beats both") % {"verdict": words[verdict]},
            )
        subject = _("Trained on %(first)s, against %(second)s, tested on %(test)s") % {
            "first": _name_arm(results, row["arm"]),
            "second": _name_arm(results, row["baseline"]),
            "test": _name_release(results, row["test"]),
        }
        details = summarize_difference(results["metric"], row)
        if verdict == "unclear" and row["high"] is not None and row["high"] > 0:
            details += "; " + _("a gain of up to %(gain)s cannot be ruled out") % {"gain": f"{row['high']:.2f}"}
        conclusions.append({"verdict": verdict, "subject": subject, "words": words[verdict], "details": details})
    return conclusions


def _build_matrix_table(results: Results) -> Table:
    test_ids = list(dict.fromkeys(arm["test"] for arm in results["arms"]))
    cells: dict[str, list[Any]] = {}
    for arm in results["arms"]:
        cells.setdefault(_name_arm(results, arm), []).append(_format_score(arm["scores"][results["metric"]]))
    rows = [[name, *scores] for name, scores in cells.items()]
    rows.append([_("The better control"), *(row["score"] for row in results["best_controls"])])
    header = [_("Trained on"), *(_("Tested on %(test)s") % {"test": _name_release(results, test)} for test in test_ids)]
    title = f"{results['model']}, {METRIC_LABELS[results['metric']]}"
    control_note = _("A control gives one fixed reply or repeats the partner. A model below it has shown nothing yet.")
    return Table("matrix", title, header, rows, [_("In brackets, the 95 percent confidence interval."), control_note])


def build_experiment_tables(results: Results) -> list[Table]:
    tables = [_build_matrix_table(results)]
    if results["comparisons"]:
        rows = [
            [conclusion["subject"], *format_difference_cells(row), conclusion["words"]]
            for row, conclusion in zip(results["comparisons"], describe_comparisons(results), strict=True)
        ]
        note = _(
            "A paired bootstrap over articles, with the variance of the seeds, adjusted for the rows of this table."
        )
        tables.append(Table("tests", _("Tests"), ["", *get_difference_header(), _("Conclusion")], rows, [note]))
    metrics = [
        name
        for name in ("bleu2", "distinct2", "f1", "bert_f", "knowledge_f1")
        if results["arms"][0]["scores"][name]["mean"] is not None
    ]
    counts = {
        "train_pair_count": _("Pairs"),
        "train_token_count": _("Tokens"),
        "excluded_dialogue_count": _("Dialogues excluded for overlap"),
    }
    arm_rows = [
        [
            _name_arm(results, arm),
            _name_release(results, arm["test"]),
            len(arm["runs"]),
            *("–" if arm[key] is None else arm[key] for key in counts),
            *(arm["scores"][name]["mean"] for name in metrics),
        ]
        for arm in results["arms"]
    ]
    header = [_("Trained on"), _("Test"), _("Seeds"), *counts.values(), *map(METRIC_LABELS.__getitem__, metrics)]
    return [*tables, Table("arms", _("Training data and other scores"), header, arm_rows)]


def render_curve(results: Results) -> str:
    """The learning curve as SVG, or "" for another kind of experiment."""
    scores = [(arm, arm["scores"][results["metric"]]) for arm in results["arms"]]
    if results["kind"] != Experiment.Kind.CURVE or any(score["mean"] is None for _arm, score in scores):
        return ""
    bounds = [
        [min(max(score["mean"] if score[key] is None else score[key], 0), 100) for key in ("low", "mean", "high")]
        for _arm, score in scores
    ]
    minimum = int(min(row[0] for row in bounds))
    ticks = compute_axis_ticks(max(row[2] for row in bounds) - minimum)

    def scale_score(value: float) -> str:
        return f"{BOTTOM - HEIGHT * (value - minimum) / ticks[-1]:.1f}"

    points = [
        {"x": f"{LEFT + WIDTH * arm['percent'] / 105:.1f}", "label": f"{arm['percent']}%"}
        | dict(zip(("low", "y", "high"), map(scale_score, row), strict=True))
        for (arm, _score), row in zip(scores, bounds, strict=True)
    ]
    chart = {
        "title": f"{_('Learning curve')}: {results['model']}",
        "x_label": _("Percent of the articles to train on"),
        "y_label": METRIC_LABELS[results["metric"]],
    }
    lines = [{"y": scale_score(minimum + tick), "label": str(minimum + tick)} for tick in ticks]
    return render_to_string("modeling/curve.svg", {"chart": chart, "lines": lines, "points": points})
