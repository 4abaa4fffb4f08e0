"""A chart as an SVG file for a paper, and as a CSV file of its values."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

from django.http import Http404, HttpResponse
from django.template.loader import render_to_string

from corpus.reports.exports import replace_unprintable
from duologue.files.csv_export import build_attachment_response, build_csv_response
from duologue.ui.axes import compute_axis_ticks

LEFT, BOTTOM, WIDTH, HEIGHT = 80, 300, 540, 250  # of the plot, within the template's view box
_MAX_LABELS = 10


def render_svg(chart: Mapping[str, Any]) -> str:
    rows = chart["rows"]
    ticks = compute_axis_ticks(max(row["value"] for row in rows))
    step = WIDTH / len(rows)
    label_interval = ceil(len(rows) / _MAX_LABELS)
    bars = []
    for index, row in enumerate(rows):
        height = HEIGHT * row["value"] / ticks[-1]
        geometry = {"x": LEFT + (index + 0.1) * step, "y": BOTTOM - height, "width": 0.8 * step, "height": height}
        geometry["centre"] = LEFT + (index + 0.5) * step
        label = "" if index % label_interval else replace_unprintable(row["label"])
        bars.append({name: f"{value:.1f}" for name, value in geometry.items()} | {"label": label})
    lines = [{"y": f"{BOTTOM - HEIGHT * tick / ticks[-1]:.1f}", "label": f"{tick:,}"} for tick in ticks]
    return render_to_string("corpus/chart.svg", {"chart": chart, "bars": bars, "lines": lines})


def build_chart_response(charts: Sequence[Mapping[str, Any]], name: str, format_name: str) -> HttpResponse:
    chart = next((chart for chart in charts if chart["name"] == name), None)
    if chart is None:
        raise Http404
    if format_name == "svg":
        return build_attachment_response(render_svg(chart), f"{name}.svg", "image/svg+xml")
    rows = ([row["label"], row["value"]] for row in chart["rows"])
    return build_csv_response([[chart["x_label"], chart["y_label"]], *rows], f"{name}.csv")
