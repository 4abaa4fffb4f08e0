"""What an undecided dialogue waits for, and from whom."""

from django.db.models import Case, Count, Exists, OuterRef, QuerySet, TextChoices, Value, When
from django.dispatch import Signal
from django.utils.translation import gettext_lazy as _

from corpus.availability import get_excluded_articles
from corpus.models import Dialogue, Verdict

State = Dialogue.State

# Sent with `project_id`. A receiver returns True if that project reviews by batch.
batch_mode_requested = Signal()


class WaitReason(TextChoices):
    REVIEW = "review", _("Waits for a reviewer")
    SECOND_REVIEW = "second_review", _("Waits for a second reviewer")
    DISPUTE = "dispute", _("Waits for an admin to settle a dispute")
    ARTICLE = "article", _("Waits for an admin to accept its article")
    BATCHING = "batching", _("Waits for an admin to put it in a batch")
    BATCH = "batch", _("Waits for an admin to decide its batch")


def annotate_wait_reasons(project_id: int, dialogues: QuerySet[Dialogue]) -> QuerySet[Dialogue]:
    """Returns the undecided ones of `dialogues`, each with its `wait_reason`."""
    round_verdicts = Verdict.objects.filter(revision__dialogue=OuterRef("pk"), review_round=OuterRef("review_round"))
    is_by_batch = any(answer for _receiver, answer in batch_mode_requested.send(Dialogue, project_id=project_id))
    ordinary_reason = WaitReason.BATCHING if is_by_batch else WaitReason.REVIEW
    reason = Case(
        When(article__in=get_excluded_articles(project_id).values("id"), then=Value(WaitReason.ARTICLE)),
        When(state=State.DISPUTED, then=Value(WaitReason.DISPUTE)),
        When(priority=Dialogue.Priority.FROZEN, then=Value(WaitReason.BATCH)),
        When(priority=Dialogue.Priority.ORDINARY, then=Value(ordinary_reason)),  # a first verdict raises it
        When(Exists(round_verdicts), then=Value(WaitReason.SECOND_REVIEW)),
        default=Value(WaitReason.REVIEW),
    )
    return dialogues.filter(state__in=[State.PENDING, State.DISPUTED]).annotate(wait_reason=reason)


def get_wait_reasons(project_id: int, dialogues: list[Dialogue]) -> dict[int, WaitReason]:
    dialogue_ids = [dialogue.pk for dialogue in dialogues if dialogue.state in (State.PENDING, State.DISPUTED)]
    annotated = annotate_wait_reasons(project_id, Dialogue.objects.filter(id__in=dialogue_ids))
    return {dialogue_id: WaitReason(reason) for dialogue_id, reason in annotated.values_list("id", "wait_reason")}  # type: ignore[misc]


def count_by_wait_reason(project_id: int, dialogues: QuerySet[Dialogue]) -> list[tuple[WaitReason, int]]:
    groups = annotate_wait_reasons(project_id, dialogues).order_by().values_list("wait_reason")  # type: ignore[misc]
    counts = dict(groups.annotate(count=Count("*")))
    return [(reason, counts[reason]) for reason in WaitReason if reason in counts]
