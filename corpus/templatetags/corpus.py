from collections.abc import Iterable

from django import template
from django.conf import settings
from django.utils.html import format_html

from corpus.models import Article, ArticleSettings
from corpus.models.imports import KeepReason
from corpus.reports.groups import GROUPING_LABELS
from corpus.topics import get_topic_display_name
from duologue.files.limits import MAX_BYTES
from duologue.versions import Version, compute_version

register = template.Library()


@register.simple_tag(takes_context=True)
def topic_name(context: template.Context, topic: str) -> str:
    """The label of `topic` in the request's project. The labels are read once for each request."""
    request = context["request"]
    if not hasattr(request, "own_topics"):
        request.own_topics = ArticleSettings.get_own_topics(request.project.pk)
    return get_topic_display_name(topic, request.own_topics)


@register.simple_tag
def upload_limits() -> str:
    """HTML attributes that let the page reject an oversized upload before sending it."""
    return format_html('data-max-bytes="{}" data-max-files="{}"', MAX_BYTES, settings.DATA_UPLOAD_MAX_NUMBER_FILES)


@register.filter
def outcome_name(value: str) -> str:
    """The name of an article's status or reason."""
    return str(dict(Article.Status.choices + Article.Reason.choices).get(value, value))


@register.filter
def keep_reason(reason: str) -> str:
    return str(KeepReason(reason).label)


@register.filter
def decision_version(articles: Iterable[Article] | Article) -> Version:
    return compute_version(
        {str(item.pk): item.decision for item in ([articles] if isinstance(articles, Article) else articles)}
    )


@register.simple_tag(takes_context=True)
def grouping_choices(context: template.Context, has_model_writers: object) -> list[tuple[str, object]]:
    is_used = {"writer": has_model_writers, "team": context["request"].project.teams.exists()}
    return [item for item in GROUPING_LABELS.items() if is_used.get(item[0], True)]
