"""Statistics and lists for the article pages."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, Sum
from django.db.models.functions import Least

from corpus.availability import get_superseded_passages
from corpus.models import Article, ArticleSettings
from corpus.topics import MIN_EXAMPLES, Taxonomy, normalize_label
from duologue.accounts.models import Project

Status, Reason = Article.Status, Article.Reason

PSEUDORANDOM_ORDER = F("id") * 2654435761 % 2**32  # a pseudorandom sort key that needs only an index scan

_BIN_COUNT = 30
_SUGGESTION_COUNT = 12
_KEYWORD_SCAN_LIMIT = 2_000
_SENSITIVE_KEYWORDS = {
    "politics": ["外交部", "国务院", "总统", "总理", "国防部", "议会", "parliament", "senate", "minister"],
    "economics": ["股市", "央行", "基金", "净利润", "利率", "证券", "investors", "inflation", "shares"],
}


def count_articles_by_outcome(project: Project) -> list[dict[str, Any]]:
    """Article counts by status and reason, in the filter's order."""
    rows = project.articles.values_list("status", "reason").annotate(count=Count("*"))
    statuses = Status.values
    reasons = ["", *Reason.values]
    return [
        {"status": status, "reason": reason, "count": count}
        for status, reason, count in sorted(rows, key=lambda row: (statuses.index(row[0]), reasons.index(row[1])))
    ]


def build_length_histogram(settings: ArticleSettings) -> list[dict[str, Any]]:
    """Covers lengths up to twice `max_length`; the last bin counts all longer articles."""
    bin_width = max(2 * settings.max_length // _BIN_COUNT, 1)
    articles = Article.objects.filter(project=settings.project_id)
    filtered = articles.filter(status__in=Article.FILTERED_STATUSES)
    counts = dict(
        filtered.annotate(bin=Least(F("length") / bin_width, _BIN_COUNT)).values_list("bin").annotate(count=Count("*"))
    )
    bins = []
    for index in range(_BIN_COUNT + 1):
        start = index * bin_width
        label = f"{start}+" if index == _BIN_COUNT else f"{start}–{start + bin_width - 1}"
        is_in_range = settings.min_length - bin_width < start < settings.max_length
        bins.append({"label": label, "value": counts.get(index, 0), "muted": not is_in_range})
    return bins


@dataclass(frozen=True)
class TopicSupply:
    topic: str
    article_count: int
    slot_count: int  # accepted articles times dialogues_per_article, less the free slots of superseded passages
    used_slot_count: int
    quota: int | None


def count_used_slots_by_topic(project_id: int) -> dict[str, int]:
    articles_in_use = Article.objects.filter(project=project_id, used_slot_count__gt=0)
    return dict(articles_in_use.values_list("topic").annotate(Sum("used_slot_count")))


def get_topic_supply(settings: ArticleSettings) -> list[TopicSupply]:
    accepted = Article.objects.filter(project=settings.project_id, status=Status.ACCEPTED)
    counts = Counter(dict(accepted.values_list("topic").annotate(count=Count("*"))))
    used_slots = count_used_slots_by_topic(settings.project_id)
    lost_slots: Counter[str] = Counter()
    superseded = get_superseded_passages(settings.project_id).values_list("status", "topic", "used_slot_count")
    for status, topic, used_slot_count in superseded:
        lost_slots[topic] += max(settings.dialogues_per_article - used_slot_count, 0) * (status == Status.ACCEPTED)
    return [
        TopicSupply(
            topic,
            counts[topic],
            counts[topic] * settings.dialogues_per_article - lost_slots[topic],
            used_slots.get(topic, 0),
            settings.quotas.get(topic),
        )
        for topic in settings.topics
    ]


def get_label_counts(settings: ArticleSettings, *, limit: int = 60) -> list[dict[str, Any]]:
    """Up to `limit` labels from imported files with their article counts, unknown labels first."""
    articles = Article.objects.filter(project=settings.project_id).exclude(label="")
    taxonomy = settings.build_taxonomy()
    entries: dict[str, dict[str, Any]] = {}
    for label, count in articles.values_list("label").annotate(count=Count("*")):
        key = normalize_label(label)
        if key not in entries:
            entries[key] = {"key": key, "label": label, "category": taxonomy.get_label_category(label), "count": 0}
        entries[key]["count"] += count
    return sorted(entries.values(), key=lambda entry: (bool(entry["category"]), -entry["count"]))[:limit]


def count_missing_examples(counts: Counter[str], taxonomy: Taxonomy) -> dict[str, int]:
    return {
        category: MIN_EXAMPLES - counts[category]
        for category in taxonomy.required_categories
        if counts[category] < MIN_EXAMPLES
    }


def suggest_articles_to_label(project: Project, counts: Counter[str]) -> list[Article]:
    """A pseudorandom sample of held articles that favours keyword matches for categories short of examples."""
    held = project.articles.filter(status=Status.HELD, reason__in=[Reason.NO_LABEL, Reason.UNKNOWN_LABEL])
    ids = list(held.order_by(PSEUDORANDOM_ORDER).values_list("id", flat=True)[:_KEYWORD_SCAN_LIMIT])
    preferred_ids: list[int] = []
    if missing := count_missing_examples(counts, ArticleSettings.get_for_project(project).build_taxonomy()):
        texts = dict(Article.objects.filter(id__in=ids).values_list("id", "text"))
        for category in missing:
            keywords = _SENSITIVE_KEYWORDS.get(category, [])
            keyword_counts = Counter(
                {article_id: sum(keyword in texts[article_id] for keyword in keywords) for article_id in ids}
            )
            preferred_ids += [article_id for article_id, count in keyword_counts.most_common(MIN_EXAMPLES + 1) if count]
    suggested_ids = list(dict.fromkeys(preferred_ids + ids))[:_SUGGESTION_COUNT]
    return list(project.articles.filter(id__in=suggested_ids).order_by("digest"))
