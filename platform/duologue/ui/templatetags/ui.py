from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import orjson
from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from duologue.ui.axes import compute_axis_ticks
from duologue.ui.versioned_forms import VERSION_FIELD
from duologue.versions import Version

_MAX_LABELLED_BARS = 8

register = template.Library()


@register.simple_tag(takes_context=True)
def project_url(context: template.Context, name: str, *arguments: Any) -> str:
    """Like `url`, within the current project."""
    return reverse(name, args=[context["request"].project.pk, *arguments])


@register.simple_tag
def version_input(version: Version) -> SafeString:
    return format_html('<input type="hidden" name="{}" value="{}">', VERSION_FIELD, orjson.dumps(version).decode())


@register.filter
def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


@register.filter
def score(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, int | float) else "–"


@register.filter
def percent(fraction: object) -> str:
    return f"{100 * fraction:.1f}%" if isinstance(fraction, int | float) else "–"


@register.filter
def marked(text: str, spans: Sequence[tuple[int, int, str]] | None) -> SafeString:
    """Wrap each (start, end, kind) of `spans` in <mark>. Where spans overlap, the class lists every kind."""
    boundaries = sorted({0, len(text), *(offset for span in spans or () for offset in span[:2] if offset < len(text))})
    fragments = []
    for start, end in pairwise(boundaries):
        kinds = " ".join(sorted({kind for span_start, span_end, kind in spans or () if span_start <= start < span_end}))
        segment = text[start:end]
        fragments.append(format_html('<mark class="{}">{}</mark>', kinds, segment) if kinds else escape(segment))
    return mark_safe("".join(fragments))


@register.inclusion_tag("ui/_bars.html")
def bars(rows: Sequence[Mapping[str, Any]], title: str, x_label: str, y_label: str) -> dict[str, Any]:
    """Render a bar chart of `rows`, each with `label` and `value`, and optionally `muted` and `url`."""
    y_ticks = compute_axis_ticks(max((row["value"] for row in rows), default=0))
    scaled_rows = [{**row, "height": ceil(100 * row["value"] / y_ticks[-1])} for row in rows]
    ticks = rows if len(rows) <= _MAX_LABELLED_BARS else [rows[0], rows[len(rows) // 2], rows[-1]]
    return {
        "rows": scaled_rows,
        "title": title,
        "ticks": ticks,
        "all_labelled": ticks is rows,
        "y_ticks": y_ticks,
        "x_label": x_label,
        "y_label": y_label,
    }
