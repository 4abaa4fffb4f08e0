"""The review queue. A claim reserves a dialogue for one reviewer until it expires."""

from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from annotation.models import ReviewSettings
from corpus.article_visibility import get_restrictions
from corpus.availability import get_usable_dialogues
from corpus.models import Authorship, Dialogue, Subset, Verdict
from corpus.subsets import get_subset_dialogues
from duologue.accounts.access import Access

Priority = Dialogue.Priority


def build_own_work_filter(access: Access) -> Q:
    """Matches the dialogues that `access.user` wrote, and their team's deliveries, whose authors are unknown."""
    is_author = Q(Exists(Authorship.objects.filter(dialogue=OuterRef("pk"), user=access.user)))
    is_team_delivery = Q(team=access.team_id, origin=Dialogue.Origin.DELIVERY)
    return is_author | is_team_delivery if access.team_id else is_author


def get_reviewable_dialogues(access: Access) -> QuerySet[Dialogue]:
    """Returns the pending dialogues that `access.user` may review now."""
    user_verdicts = Verdict.objects.filter(
        revision__dialogue=OuterRef("pk"), review_round=OuterRef("review_round"), reviewer=access.user
    )
    is_claimable = Q(claimed_by=None) | Q(claimed_by=access.user) | Q(claimed_until__lte=timezone.now())
    pending = Dialogue.objects.filter(is_claimable, project=access.project, state=Dialogue.State.PENDING)
    has_hidden_article = Exists(get_restrictions(access).filter(article=OuterRef("article")))
    return pending.exclude(build_own_work_filter(access)).exclude(Exists(user_verdicts)).exclude(has_hidden_article)


def is_reviewed_by_batch(project_id: int, **kwargs: Any) -> bool:
    return ReviewSettings.objects.filter(project=project_id, by_batch=True).exists()


def get_review_queue(access: Access, subset: Subset | None = None) -> QuerySet[Dialogue]:
    """Returns the queue, flagged dialogues first. Excludes a dialogue until its article is usable."""
    by_batch = is_reviewed_by_batch(access.project.pk)
    max_priority = Priority.MUST_READ if by_batch and not subset else Priority.ORDINARY
    usable = get_usable_dialogues(access.project.pk, Dialogue.State.PENDING)
    if subset:
        usable = usable.filter(id__in=get_subset_dialogues(subset).values("id"))
    return (get_reviewable_dialogues(access) & usable).filter(priority__lte=max_priority).order_by("priority", "id")


def claim_next_dialogue(access: Access, subset: Subset | None = None) -> int | None:
    """Renews the reviewer's claim or claims the next dialogue. Returns its id, or None if the queue is empty."""
    expires_at = timezone.now() + timedelta(minutes=ReviewSettings.get_for_project(access.project.pk).claim_minutes)
    claimed_ids = list(Dialogue.objects.filter(claimed_by=access.user).values_list("id", flat=True))
    queue = get_review_queue(access, subset).values_list("id", "claimed_by", "review_round")
    while True:
        row = queue.filter(id__in=claimed_ids).order_by("id").first() if claimed_ids else None
        row = row or queue.first()
        if row is None:
            return None
        dialogue_id, claimant_id, review_round = row
        unchanged = get_reviewable_dialogues(access).filter(pk=dialogue_id, review_round=review_round)
        if unchanged.filter(Q(claimed_by=claimant_id)).update(claimed_by=access.user, claimed_until=expires_at):
            return dialogue_id
