"""The project's progress metrics. Each is computed in one pass over an index."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil
from statistics import median
from typing import Any

from django.db.models import Count, Max, Sum
from django.utils import timezone

from annotation.models import PairHistory, Room
from corpus.models import Article, ArticleSettings, Dialogue
from duologue.accounts.models import Project

State = Dialogue.State

_CHART_DAYS = 30
_RATE_WINDOW_DAYS = 7
_RECENT_ROOM_COUNT = 200


@dataclass(frozen=True)
class Dashboard:
    states: dict[str, int]
    topics: list[dict[str, Any]]  # topic, accepted, target
    days: list[dict[str, Any]]
    accepted: int
    target: int
    forecast: date | None
    first_pass_yield: float | None
    median_wait: float | None
    articles_left: int
    pairs: dict[str, int]


def get_median_wait(project_id: int, room_count: int) -> float | None:
    """In seconds, for the latest `room_count` rooms."""
    rooms = Room.objects.filter(project=project_id).order_by("-id")
    waits = [wait for wait in rooms.values_list("waited_seconds", flat=True)[:room_count] if wait is not None]
    return median(waits) if waits else None


def build_dashboard(project: Project) -> Dashboard:
    settings = ArticleSettings.get_for_project(project)
    today = timezone.localdate()
    state_counts = Counter(dict.fromkeys(State.values, 0))
    by_topic: Counter[str] = Counter()
    by_day: Counter[date] = Counter()
    first_pass_counts: Counter[bool | None] = Counter()
    groups = project.dialogues.values_list("state", "topic", "accepted_on", "first_pass").annotate(count=Count("*"))
    for state, topic, day, first_pass, count in groups:
        state_counts[state] += count
        first_pass_counts[first_pass] += count
        if day and state == State.ACCEPTED:  # an imported dialogue has no accepted_on, and counts towards no target
            by_topic[topic] += count
            by_day[day] += count

    capacity_by_topic: Counter[str] = Counter()
    articles_left = 0
    slot_usage = project.articles.filter(status=Article.Status.ACCEPTED).values_list("topic", "used_slot_count")
    for topic, used_slots, count in slot_usage.annotate(count=Count("*")):
        capacity_by_topic[topic] += count * settings.dialogues_per_article
        articles_left += count * (used_slots < settings.dialogues_per_article)
    targets = {topic: settings.quotas.get(topic, capacity_by_topic[topic]) for topic in settings.topics}

    window_days = min(_RATE_WINDOW_DAYS, (today - min(by_day, default=today)).days + 1)
    daily_rate = sum(by_day[today - timedelta(days=days_ago)] for days_ago in range(window_days)) / window_days
    remaining = sum(max(target - by_topic[topic], 0) for topic, target in targets.items())
    days_left = ceil(remaining / daily_rate) if daily_rate and remaining else 0
    decided_count = first_pass_counts[True] + first_pass_counts[False]
    chart_days = [today - timedelta(days=days_ago) for days_ago in reversed(range(_CHART_DAYS))]
    return Dashboard(
        states=dict(state_counts),
        topics=[
            {"topic": topic, "accepted": by_topic[topic], "target": target}
            for topic, target in targets.items()
            if target or by_topic[topic]
        ],
        days=[{"label": f"{day:%m-%d}", "value": by_day[day]} for day in chart_days],
        accepted=by_topic.total(),
        target=sum(targets.values()),
        forecast=today + timedelta(days=days_left) if 0 < days_left < 36_500 else None,
        first_pass_yield=first_pass_counts[True] / decided_count if decided_count else None,
        median_wait=get_median_wait(project.pk, _RECENT_ROOM_COUNT),
        articles_left=articles_left,
        pairs=PairHistory.objects.filter(project=project).aggregate(
            distinct=Count("*"), most=Max("rooms", default=0), total=Sum("rooms", default=0)
        ),
    )
