"""Determines whether a user is eligible to annotate, and if not, why."""

from collections.abc import Collection

from django.db.models import Count, Exists, OuterRef, Q, TextChoices
from django.utils.translation import gettext_lazy as _

from annotation.guidelines import get_guidelines_version
from annotation.models import Acknowledgement, Participant, Room, RoomSettings, Seat
from corpus.models import Article, Authorship
from duologue.accounts.models import Membership


class WorkBlocker(TextChoices):
    NOT_ANNOTATOR = "not_annotator", _("%(name)s is not an annotator in this project.")
    SUSPENDED = "suspended", _("%(name)s is suspended.")
    ARTICLE_SEEN = "article_seen", _("%(name)s has had this article already.")
    GUIDELINES_UNREAD = "guidelines_unread", _("%(name)s must first acknowledge the current guidelines.")
    NOT_CHATTING = "not_chatting", _("%(name)s has not qualified yet, or has finished.")
    LIMIT_REACHED = "limit_reached", _("%(name)s has written as many dialogues as one person may.")

    def format_message(self, name: object) -> str:
        return str(self.label) % {"name": name}


def get_work_blockers(
    project_id: int, user_ids: Collection[int], article_id: int | None = None
) -> dict[int, WorkBlocker]:
    """Returns the first blocker of each of `user_ids` who may not start work (on `article_id`, if given)."""
    acknowledgements = Acknowledgement.objects.filter(
        project=project_id, user=OuterRef("user"), version=get_guidelines_version(project_id)
    )
    annotators = Membership.objects.filter(project=project_id, user__in=user_ids, is_annotator=True)
    blockers = dict.fromkeys(user_ids, WorkBlocker.NOT_ANNOTATOR)
    rows = annotators.values_list("user", "suspended", Exists(acknowledgements))
    for user_id, is_suspended, has_acknowledged in rows:
        if is_suspended:
            blockers[user_id] = WorkBlocker.SUSPENDED
        elif article_id and Article.objects.filter(build_seen_articles_filter([user_id]), pk=article_id).exists():
            blockers[user_id] = WorkBlocker.ARTICLE_SEEN
        elif not has_acknowledged:
            blockers[user_id] = WorkBlocker.GUIDELINES_UNREAD
        else:
            del blockers[user_id]
    return blockers


def get_new_room_blockers(settings: RoomSettings, user_ids: Collection[int]) -> dict[int, WorkBlocker]:
    """Like `get_work_blockers`, with the reasons that still allow rework and resuming a room."""
    blockers = get_work_blockers(settings.project_id, user_ids)
    for participant in Participant.objects.filter(project=settings.project_id, user__in=user_ids):
        if not participant.may_chat:
            blockers[participant.pk] = WorkBlocker.NOT_CHATTING
    if limit := settings.max_dialogues_per_person:
        seats = Seat.objects.filter(project=settings.project_id, user__in=user_ids).order_by()
        seats = seats.filter(Q(room__dialogue__isnull=False) | Q(room__phase__in=Room.LIVE))
        counts = seats.exclude(room__kind=Room.Kind.PRACTICE).values_list("user").annotate(count=Count("*"))
        blockers = {user_id: WorkBlocker.LIMIT_REACHED for user_id, count in counts if count >= limit} | blockers
    return blockers


def get_work_blocker(project_id: int, user_id: int, article_id: int | None = None) -> WorkBlocker | None:
    return get_work_blockers(project_id, [user_id], article_id).get(user_id)


def build_seen_articles_filter(user_ids: Collection[int]) -> Q:
    """Returns a filter for the articles that any of `user_ids` has seen.

    Authorships count too, because a reassignment transfers the seat to the new author.
    """
    seats = Seat.objects.filter(user__in=user_ids, article=OuterRef("pk"))
    authorships = Authorship.objects.filter(dialogue__article=OuterRef("pk"), user__in=user_ids)
    return Q(Exists(seats)) | Q(Exists(authorships))
