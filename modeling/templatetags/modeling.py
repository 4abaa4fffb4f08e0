from collections.abc import Mapping, Sequence
from typing import Any

from django import template
from django.utils.translation import gettext as _

from corpus.models import ArticleSettings
from corpus.reports.groups import GROUPING_LABELS, get_group_label
from corpus.reports.tables import Table
from duologue.jobs.models import Job
from modeling.engine.metrics import METRIC_LABELS
from modeling.runs.errors import translate_engine_error

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 470, 10, 190

register = template.Library()
register.filter("engine_error", translate_engine_error)


@register.filter
def duration(seconds: float) -> str:
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{remaining_seconds:02}"


@register.filter
def last_lines(text: str, count: int) -> str:
    return "\n".join(text.splitlines()[-count:])


@register.inclusion_tag("modeling/_curves.html")
def loss_curves(curve: Mapping[str, Sequence[Sequence[float]]]) -> dict[str, Any]:
    steps, losses = zip(*(point for points in curve.values() for point in points), strict=True)
    min_loss = min(losses)
    loss_range = (max(losses) - min_loss) or 1

    def scale_loss(loss: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (loss - min_loss) / loss_range)

    def scale_points(points: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
        return [(round(_LEFT + (_RIGHT - _LEFT) * step / max(steps)), scale_loss(loss)) for step, loss in points]

    tick_losses = [min_loss + loss_range * index / 3 for index in range(4)]
    return {
        "series": {name: scale_points(points) for name, points in curve.items()},
        "levels": [(scale_loss(loss), f"{loss:.2f}") for loss in tick_losses],
        "last_step": max(steps),
    }


@register.simple_tag
def group_scores_table(job: Job) -> Table:
    group_by, groups = job.parameters["group_by"], (job.result or {})["groups"]
    own_topics = ArticleSettings.get_own_topics(job.project_id)
    metrics = [name for name in METRIC_LABELS if any(scores[name] is not None for scores in groups.values())]
    rows = [
        [get_group_label(group_by, group, own_topics), groups[group]["pairs"], *map(groups[group].get, metrics)]
        for group in sorted(groups)
    ]
    header = [str(GROUPING_LABELS[group_by]), _("Pairs"), *map(METRIC_LABELS.__getitem__, metrics)]
    note = _("DISTINCT falls as a group grows, so compare it only between groups of the same size.")
    return Table("groups", job.project.runs.get(pk=job.parameters["run_id"]).title, header, rows, [note])
