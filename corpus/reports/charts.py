"""A report's charts."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.utils.translation import gettext as _

from corpus.reports import counting
from corpus.reports.figures import COPY_RATE_BIN_WIDTH, DIALOGUE_LENGTH_BINS, Report
from corpus.reports.grounding_figures import COVERAGE_BIN_WIDTH
from corpus.reports.tables import get_topic_label, sort_topics_by_size

_MAX_OWNERS = 8  # so that every bar has its name


def build_charts(report: Report, ranking_url: str) -> list[dict[str, Any]]:
    """`ranking_url` is the URL of the dialogue ranking. It ends in "?" or "&", so that parameters can be appended."""
    data = report["charts"]
    length_bin_width = counting.LENGTH_BIN_WIDTH[report["language"]]

    def build_histogram(
        values: list[int], bin_width: int, format_label: Callable[[int], str], ranking: str = ""
    ) -> list[dict[str, Any]]:
        rows = []
        for index, value in enumerate(values):
            low = index * bin_width
            is_last = index == len(values) - 1
            bounds = {"by": ranking, "low": low} | ({} if is_last else {"below": low + bin_width})
            rows.append(
                {
                    "label": format_label(low) + "+" * is_last,
                    "value": value,
                    "url": ranking and ranking_url + urlencode(bounds),
                }
            )
        return rows

    topic_rows = [
        {
            "label": get_topic_label(report, topic),
            "value": figures["dialogues"],
            "url": ranking_url + urlencode({"by": "length", "topic": topic}),
        }
        for topic, figures in sort_topics_by_size(report).items()
    ]
    charts = []

    def add_chart(name: str, title: str, x_label: str, y_label: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            charts.append({"name": name, "title": title, "x_label": x_label, "y_label": y_label, "rows": rows})

    dialogues, utterances, percent = _("Dialogues"), _("Utterances"), _("Percent of utterances")
    position = _("Position in the dialogue")
    rows = build_histogram(data["utterance_length"], length_bin_width, str)
    add_chart("utterance_length", _("Characters in an utterance"), _("Characters"), utterances, rows)
    rows = build_histogram(data["dialogue_length"][: DIALOGUE_LENGTH_BINS + 1], 1, str, "length")
    add_chart("dialogue_length", _("Utterances in a dialogue"), utterances, dialogues, rows)
    add_chart("topics", _("Dialogues by topic"), _("Topic"), dialogues, topic_rows)
    if report["similarity"]["dialogues"]:
        rows = build_histogram(data["copy_rate"], COPY_RATE_BIN_WIDTH, lambda low: f"{low}%", "copied")
        add_chart("copy_rate", _("Dialogues by copy rate"), _("Copy rate"), dialogues, rows)
        rows = _build_position_rows(data["sharing_by_position"])
        add_chart("sharing", _("Utterances that share words with the article"), position, percent, rows)
    if grounding := report.get("grounding"):
        rows = _build_position_rows(grounding["grounded_by_position"])
        add_chart("citing", _("Utterances that cite the article"), position, percent, rows)
        rows = build_histogram(grounding["coverage_histogram"], COVERAGE_BIN_WIDTH, lambda low: f"{low}%")
        title = _("Dialogues by the share of the article's sentences that they cite")
        add_chart("coverage", title, _("Article coverage"), dialogues, rows)
        for key, title, x_label in (
            ("by_annotator", _("Utterances with a conflict: the highest annotators"), _("Annotator")),
            ("by_team", _("Utterances with a conflict: the highest teams"), _("Team")),
        ):
            owners = grounding.get(key, [])[:_MAX_OWNERS]
            rows = [{"label": row["name"], "value": round(row["conflict_rate"], 1)} for row in owners]
            add_chart(f"conflicts_{key}", title, x_label, percent, rows if any(row["value"] for row in rows) else [])
    return charts


def _build_position_rows(shares: list[float]) -> list[dict[str, Any]]:
    return [
        {"label": f"{10 * index}–{10 * index + 10}%", "value": round(share, 1)} for index, share in enumerate(shares)
    ]
