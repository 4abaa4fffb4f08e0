"""A leaderboard as tables in the layouts of the paper's Tables 7 and 8."""

from collections.abc import Callable
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from corpus.reports.tables import Table
from modeling.engine.metrics import FAITHFULNESS_METRICS, METRIC_LABELS, METRICS
from modeling.leaderboard.boards import Board

VERDICT_LABELS = {
    "better": gettext_lazy("better"),
    "worse": gettext_lazy("worse"),
    "unclear": gettext_lazy("no clear difference"),
    "below_control": gettext_lazy("a control beats both"),
}

BLANK = "–"

type Row = dict[str, Any]


def format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return _("too few articles for a test")
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def summarize_difference(metric: str, comparison: Row) -> str:
    p_value = format_p_value(comparison["adjusted_p_value"])
    return f"{METRIC_LABELS[metric]} {comparison['difference'] or 0:+.2f}, {p_value}"


def get_difference_header() -> list[str]:
    return [_("Difference"), _("95 percent interval"), "p", _("Adjusted p")]


def format_difference_cells(comparison: Row) -> list[str]:
    if comparison["p_value"] is None:
        return [BLANK if comparison["difference"] is None else f"{comparison['difference']:+.2f}", *3 * [BLANK]]
    p_values = (
        format_p_value(comparison[key]).removeprefix("p").lstrip(" =") for key in ("p_value", "adjusted_p_value")
    )
    return [f"{comparison['difference']:+.2f}", f"{comparison['low']:+.2f} … {comparison['high']:+.2f}", *p_values]


def _build_label_cells(row: Row, seeds: list[int] | None = None) -> list[Any]:
    """Returns the Model, Preset and Seeds cells."""
    beam = row["beam"] and _("beam %(beam)s") % {"beam": row["beam"]}
    preset = ", ".join(filter(None, [row["preset"], beam]))
    return [row["label"], preset or BLANK, len(seeds or row["seeds"])]


def _format_mean(score: Row) -> Any:
    if score["spread"] is None:
        return BLANK if score["mean"] is None else score["mean"]
    return f"{score['mean']:.2f} ±{score['spread']:.2f}"


def _format_interval(score: Row, metric: str) -> str:
    if score["low"] is None:
        return BLANK
    high = score["high"] if metric == "perplexity" else min(score["high"], 100)
    return f"{max(score['low'], 0):.1f}–{high:.1f}"


def _format_difference(comparison: Row) -> str:
    if comparison["difference"] is None:
        return BLANK
    difference = f"{comparison['difference']:+.2f}"
    if comparison["p_value"] is None:
        return difference
    p_value = format_p_value(comparison["p_value"]).removeprefix("p").lstrip(" =")
    return f"{difference} ({p_value})"


def build_leaderboard_tables(board: Board) -> list[Table]:
    rows = board["rows"]
    comparisons = board["twins"]
    metrics = [name for name in METRICS if board["bertscore_signature"] or not name.startswith("bert")]
    metrics = [name for name in metrics if name not in FAITHFULNESS_METRICS or name == board["primary_metric"]]
    has_perplexity = any(row["scores"]["perplexity"]["mean"] for row in rows)
    if not has_perplexity:
        metrics.remove("perplexity")
    header = [_("Model"), _("Preset"), _("Seeds"), *(METRIC_LABELS[name] for name in metrics)]
    header_with_manual = [*header, _("Manual (1-3)")]

    def format_metrics(scores: Row, format_cell: Callable[[Row], Any]) -> list[Any]:
        return [format_cell(scores[name]) for name in metrics]

    def build_score_row(row: Row) -> list[Any]:
        return [*_build_label_cells(row), *format_metrics(row["scores"], _format_mean), row["manual"] or BLANK]

    notes = [_("Means over seeds, ± their standard deviation."), board["signature"], board["bertscore_signature"]]
    if any(row["system"] for row in rows):
        notes.append(_("Uploads are unverified, because each test context holds the gold reply of the pair before it."))
    if has_perplexity:
        notes.append(
            _("PPL is the perplexity per token. Lower is better, and it compares only models with the same vocabulary.")
        )
    title = _("Table 7: all models, by %(metric)s") % {"metric": METRIC_LABELS[board["ranking_metric"]]}
    score_rows = [build_score_row(row) for row in rows]
    tables = [Table("models", title, header_with_manual, score_rows, [*filter(None, notes)])]

    if comparisons:
        paired_rows = []
        difference_rows = []
        for comparison in comparisons:
            paired_rows.append([*build_score_row(comparison["without"]), ""])
            paired_rows.append([*build_score_row(comparison["with"]), str(VERDICT_LABELS[comparison["verdict"]])])
            label_cells = _build_label_cells(comparison["with"], comparison["seeds"])
            difference_rows.append([*label_cells, *format_metrics(comparison["differences"], _format_difference)])
        counts = {"covered": f"{board['test_pairs_with_article_text']:,}", "pairs": f"{board['test_pairs']:,}"}
        coverage = _("Both use the same %(pairs)s test pairs, of which %(covered)s have their article's text.") % counts
        title = _("Table 8: without and with the article")
        tables.append(Table("twins", title, [*header_with_manual, _("Conclusion")], paired_rows, [coverage]))
        test_note = _("In brackets, the p-value of a paired bootstrap over articles, on the seeds that both have.")
        tables.append(Table("differences", _("What the article adds"), header, difference_rows, [test_note]))

    if rows[0]["scores"]["f1"]["low"] is None:
        tables[0].notes.append(_("An interval needs at least two test articles."))
        return tables + _build_faithfulness_tables(board)
    interval_rows = [
        [*_build_label_cells(row), *(_format_interval(row["scores"][name], name) for name in metrics)] for row in rows
    ]
    interval_note = _("They allow for the luck of the test articles and, with two seeds or more, of training.")
    tables.append(Table("intervals", _("95 percent confidence intervals"), header, interval_rows, [interval_note]))
    return tables + _build_faithfulness_tables(board)


def _build_faithfulness_tables(board: Board) -> list[Table]:
    rows = board["rows"]
    metrics = [name for name in FAITHFULNESS_METRICS if any(row["scores"][name]["mean"] is not None for row in rows)]
    if not metrics:
        return []
    header = [_("Model"), _("Preset"), _("Seeds"), *(METRIC_LABELS[name] for name in metrics)]

    def format_score(score: Row, metric: str) -> str:
        mean = BLANK if score["mean"] is None else f"{score['mean']:.2f}"
        return mean if score["low"] is None else f"{mean} ({_format_interval(score, metric)})"

    score_rows = [
        [*_build_label_cells(row), *(format_score(row["scores"][name], name) for name in metrics)] for row in rows
    ]
    notes = [
        _(
            "KF1 is F1 against the sentences that the gold reply cites. Support is a mean over the replies that cite. "
            "Fewer conflicts and contradictions are better, but a system that cites nothing has none."
        ),
        _("In brackets, the 95 percent confidence interval."),
        " ".join(filter(None, [board["grounding_signature"], board["contradiction_signature"]])),
    ]
    tables = [Table("faithfulness", _("Faithfulness to the article"), header, score_rows, notes)]
    if difference_rows := [
        [
            *_build_label_cells(twin["with"], twin["seeds"]),
            *(_format_difference(twin["differences"][name]) for name in metrics),
        ]
        for twin in board["twins"]
    ]:
        note = _("In brackets, the p-value of a paired bootstrap over articles, on the seeds that both have.")
        title = _("What the article adds to faithfulness")
        tables.append(Table("faithfulness_differences", title, header, difference_rows, [note]))
    return tables
