"""Gold dialogues, which measure each reviewer against verdicts that an admin has confirmed."""

from typing import Any

from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from annotation.models import GoldAnswer, GoldRevision, ReviewSettings
from annotation.review.queue import build_own_work_filter, get_review_queue
from annotation.review.states import State, lock_and_refresh
from corpus.availability import get_excluded_dialogues
from corpus.digests import compute_digest
from corpus.models import Dialogue, Verdict
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.errors import BadInput

DECIDED_STATES = (State.ACCEPTED, State.RETURNED, State.DISCARDED)


def can_be_gold(dialogue: Dialogue) -> bool:
    """One that the rules returned would give itself away."""
    return dialogue.state in DECIDED_STATES and not dialogue.revision.violations


def get_open_gold_ids(access: Access, is_review_page: bool, **signal_kwargs: Any) -> list[int]:
    """The dialogue that a reviewer is being tested on stays out of their lists, which show its verdict."""
    answer = None if is_review_page else get_open_answer(access)
    return [answer.gold.revision.dialogue_id] if answer else []


def set_gold(*, access: Access, dialogue: Dialogue, is_gold: bool) -> None:
    """The dialogue's present outcome is the right verdict."""
    with lock_and_refresh(dialogue):
        if not is_gold:
            GoldRevision.objects.filter(revision__dialogue=dialogue).update(is_in_use=False)  # its answers still count
        elif can_be_gold(dialogue):
            fields = {"project": access.project, "is_in_use": True, "is_acceptable": dialogue.state == State.ACCEPTED}
            GoldRevision.objects.update_or_create(revision=dialogue.revision, defaults=fields)
        else:
            raise BadInput(_("Only a dialogue that has its verdict can be gold."))
        record_audit_entry(dialogue.project_id, access.user, Action.GOLD, f"#{dialogue.pk}", gold=is_gold)


def _get_servable_gold(access: Access) -> QuerySet[GoldRevision]:
    """Excludes a revision that has been reworked, reopened or taken out of use since."""
    gold = GoldRevision.objects.filter(
        project=access.project,
        is_in_use=True,
        revision__number=F("revision__dialogue__revision_number"),
        revision__dialogue__state__in=DECIDED_STATES,
    )
    return gold.exclude(revision__dialogue__in=get_excluded_dialogues(access.project.pk))


def get_open_answer(access: Access, dialogue: Dialogue | None = None) -> GoldAnswer | None:
    if access.can_manage or not access.can_review:  # an admin knows which dialogues are gold
        return None
    answers = GoldAnswer.objects.filter(reviewer=access.user, decision="", gold__in=_get_servable_gold(access))
    return (answers.filter(gold__revision__dialogue=dialogue) if dialogue else answers).first()


def assign_gold_dialogue(access: Access) -> int | None:
    """Returns the id of a gold dialogue if it is this reviewer's turn for one."""
    if access.can_manage or not GoldRevision.objects.filter(project=access.project).exists():
        return None
    if answer := get_open_answer(access):
        return answer.gold.revision.dialogue_id
    readings = access.project.verdicts.filter(basis=Verdict.Basis.READING, reviewer=access.user)
    reading_count = readings.count()
    answers = GoldAnswer.objects.filter(reviewer=access.user, gold__project=access.project)
    gold_percent = ReviewSettings.get_for_project(access.project.pk).gold_percent
    is_due = compute_digest(str(access.user.pk), str(reading_count)) % 100 < gold_percent
    if not is_due or answers.filter(reading_count=reading_count).exists() or not get_review_queue(access).exists():
        return None
    unseen = _get_servable_gold(access).exclude(answers__reviewer=access.user)
    unseen = unseen.exclude(revision__dialogue__in=readings.values("revision__dialogue"))
    own_dialogues = access.project.dialogues.filter(build_own_work_filter(access), revisions__gold__isnull=False)
    gold = unseen.exclude(revision__dialogue__in=own_dialogues).order_by("?").first()
    if gold:
        GoldAnswer.objects.get_or_create(gold=gold, reviewer=access.user, defaults={"reading_count": reading_count})
    return gold.revision.dialogue_id if gold else None
