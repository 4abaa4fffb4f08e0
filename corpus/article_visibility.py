"""The only way in which an article reaches someone who speaks about it."""

from collections.abc import Collection, Iterable
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from corpus.models import Article, ArticleRestriction
from corpus.protocols import SpeakerConfig
from duologue.accounts.access import Access


def restrict_article(user_id: int, article_id: int, config: SpeakerConfig) -> None:
    """Call when a user becomes a speaker. The restriction then holds on every page, whatever their other roles."""
    if not config.sees_article:
        defaults = {"shows_title": config.article_visibility == "title"}
        ArticleRestriction.objects.get_or_create(user_id=user_id, article_id=article_id, defaults=defaults)


def redact_article(article: Article, visibility: str) -> Article:
    """Returns `article`, or an unsaved copy with only what `visibility` allows."""
    if visibility == "article":
        return article
    if visibility == "title" and article.title:
        return Article(title=article.title, topic=article.topic)
    return Article(title=_("You do not see the article"), topic=article.topic if visibility == "title" else "")


def get_restrictions(access: Access) -> QuerySet[ArticleRestriction]:
    """An admin has none, since admins manage all articles."""
    restrictions = ArticleRestriction.objects.filter(user=access.user.pk)
    return restrictions.none() if access.can_manage else restrictions


def _get_visibilities(access: Access, article_ids: Collection[int]) -> dict[int, str]:
    rows = get_restrictions(access).filter(article__in=article_ids).values_list("article", "shows_title")
    return {article_id: "title" if shows_title else "none" for article_id, shows_title in rows}


def can_see_article(access: Access, article_id: int) -> bool:
    return not _get_visibilities(access, [article_id])


def get_visible_article(access: Access, article: Article) -> Article:
    return redact_article(article, _get_visibilities(access, [article.pk]).get(article.pk, "article"))


def attach_visible_articles[T: Any](access: Access, rows: Iterable[T]) -> list[T]:
    """Sets `visible_article` on each of `rows`, which have an `article`."""
    rows = list(rows)
    visibilities = _get_visibilities(access, [row.article_id for row in rows])
    for row in rows:
        row.visible_article = redact_article(row.article, visibilities.get(row.article_id, "article"))
    return rows
