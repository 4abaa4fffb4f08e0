"""Articles that are reserved for a team's deliveries."""

from typing import Any

from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from django.utils.translation import gettext as _

from corpus.article_visibility import get_restrictions
from corpus.availability import get_assignable_articles
from corpus.models import Article, ArticleSettings, Reservation
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, Team, User
from duologue.database import insert_rows
from duologue.errors import BadInput

MAX_RESERVED_AT_ONCE = 20_000


@transaction.atomic
def reserve_articles(*, team: Team, count: int, topic: str = "", actor: User | None = None) -> int:
    """Takes the oldest unused articles, since rooms take the newest."""
    lock_project(team.project_id)
    topic = topic and ArticleSettings.get_for_project(team.project).build_taxonomy().check_category(topic)
    unused = get_assignable_articles(team.project_id).filter(used_slot_count=0, **({"topic": topic} if topic else {}))
    article_ids = list(unused.order_by("id").values_list("id", flat=True)[:count])
    if len(article_ids) < count:
        raise BadInput(
            _("Only %(count)s such articles are unused and unreserved.") % {"count": f"{len(article_ids):,}"}
        )
    insert_rows(Reservation, ("article_id", "team_id"), [(article_id, team.pk) for article_id in article_ids])
    record_audit_entry(team.project_id, actor, Action.RESERVED, team.name, articles=count)
    return count


@transaction.atomic
def cancel_reservations(*, team: Team, actor: User | None = None) -> int:
    """Gives the free slots of the team's articles back to the rooms."""
    lock_project(team.project_id)
    count = team.reservations.all().delete()[0]
    if count:
        record_audit_entry(team.project_id, actor, Action.RESERVED, team.name, articles=-count)
    return count


def get_reserved_articles(project: Project, team_id: int | None) -> QuerySet[Article]:
    return project.articles.filter(reservation__team=team_id or 0, status=Article.Status.ACCEPTED).order_by("id")


def list_reserved_articles(project: Project, team_id: int | None, access: Access | None = None) -> list[dict[str, Any]]:
    slot_count = ArticleSettings.get_for_project(project).dialogues_per_article
    articles = get_reserved_articles(project, team_id)
    if access:
        articles = articles.exclude(id__in=get_restrictions(access).values("article"))
    rows = articles.values_list("id", "title", "text", "topic", "used_slot_count")
    return [
        {
            "article_id": article_id,
            "title": title,
            "article": text,
            "topic": topic,
            "free_slots": max(slot_count - used, 0),
        }
        for article_id, title, text, topic, used in rows
    ]


def summarize_reservations(project: Project) -> list[dict[str, Any]]:
    rows = (
        Reservation.objects.filter(team__project=project, article__status=Article.Status.ACCEPTED)
        .values_list("team", "team__name")
        .order_by("team__name")
    )
    return [
        dict(zip(("team", "name", "article_count", "used_slot_count"), row, strict=True))
        for row in rows.annotate(Count("article"), Sum("article__used_slot_count"))
    ]


def get_reservation_conflict(
    article: Article, team_id: int | None, *, is_own_article: bool, is_named_by_id: bool
) -> str:
    """Why a new delivered dialogue may not use `article`, or "". `is_own_article`: a delivery brought it along."""
    reserved_team_id = Reservation.objects.filter(article=article).values_list("team", flat=True).first()
    uses_reservations = is_named_by_id or Reservation.objects.filter(team__project=article.project_id).exists()
    if reserved_team_id is None and (is_own_article or not uses_reservations):
        return ""
    if reserved_team_id != team_id and (reserved_team_id or Reservation.objects.filter(team=team_id or 0).exists()):
        return "not_reserved"
    is_full = article.used_slot_count >= ArticleSettings.get_for_project(article.project).dialogues_per_article
    return "article_full" if is_full else ""
