"""Reopens verdicts, and reports which releases contain the dialogues."""

from collections.abc import Sequence
from itertools import batched

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Least
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from annotation.review.states import State, lock_and_refresh, transition_dialogues
from annotation.review.verdicts import is_own_dialogue
from annotation.rooms.deadlines import close_dialogue_rooms
from corpus.dialogues.queries import get_authored_dialogues, get_containing_release_numbers, get_current_revisions
from corpus.models import Dialogue, Verdict
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.tracker import Tracker

_DIALOGUES_PER_TRANSACTION = 100


def can_reopen_verdict(access: Access, dialogue: Dialogue) -> bool:
    """An admin may reopen any verdict. A reviewer may reopen the latest verdict if it is theirs and undisputed."""
    if not access.can_review or dialogue.withdrawal:
        return False
    round_verdicts = list(dialogue.revision.verdicts.filter(review_round=dialogue.review_round))
    if (dialogue.state == State.PENDING and not round_verdicts) or is_own_dialogue(access, dialogue):
        return False
    is_last_reviewer = bool(round_verdicts) and round_verdicts[-1].reviewer_id == access.user.pk
    return access.can_manage or (is_last_reviewer and dialogue.state != State.DISPUTED)


def reopen_verdict(*, access: Access, dialogue: Dialogue, review_round: int | None = None) -> list[int]:
    """`review_round` is that of the verdict which the caller saw."""
    with lock_and_refresh(dialogue):
        if review_round not in (None, dialogue.review_round):
            raise BadInput(_("That verdict is no longer the latest one, so nothing was reopened."))
        if not can_reopen_verdict(access, dialogue):
            raise BadInput(_("There is no verdict here that you can reopen."))
        record_audit_entry(
            dialogue.project_id,
            access.user,
            Action.REOPENED,
            f"#{dialogue.pk}",
            state={"from": dialogue.state, "to": State.PENDING},
        )
        _requeue_dialogues([dialogue])
    return get_containing_release_numbers(access.project, Dialogue.objects.filter(pk=dialogue.pk))


def reopen_user_dialogues(*, project: Project, user: User, actor: User | None, tracker: Tracker) -> dict[str, object]:
    """Returns the accepted dialogues of `user` to review, and excludes their pending ones from batch sampling."""
    with tracker.write_transaction():
        lock_project(project.pk)
        pending = get_authored_dialogues(project, user, state=State.PENDING)
        pending.update(priority=Least("priority", Dialogue.Priority.MUST_READ.value))
    return reopen_dialogues(get_authored_dialogues(project, user), project, actor, tracker, subject=user.username)


def reopen_dialogues(
    dialogues: QuerySet[Dialogue], project: Project, actor: User | None, tracker: Tracker, *, subject: str = ""
) -> dict[str, object]:
    """Returns those of `dialogues` that are accepted to review."""
    accepted = dialogues.filter(state=State.ACCEPTED)
    dialogue_ids = list(accepted.values_list("id", flat=True))
    release_numbers = get_containing_release_numbers(project, accepted)
    for chunk_index, chunk_ids in enumerate(batched(dialogue_ids, _DIALOGUES_PER_TRANSACTION)):
        tracker.report(gettext_noop("Writing"), _DIALOGUES_PER_TRANSACTION * chunk_index, len(dialogue_ids))
        with tracker.write_transaction():
            lock_project(project.pk)
            _requeue_dialogues(list(Dialogue.objects.filter(id__in=chunk_ids, state=State.ACCEPTED)))
            record_audit_entry(project.pk, actor, Action.REOPENED, subject, dialogues=chunk_ids)
    return {"dialogues": len(dialogue_ids), "releases": release_numbers}


def _requeue_dialogues(dialogues: Sequence[Dialogue]) -> None:
    dialogue_ids = [dialogue.pk for dialogue in dialogues]
    close_dialogue_rooms(dialogue_ids)
    # The readings that accepted an edited dialogue are on the revision before the current one.
    is_current = Q(revision__in=get_current_revisions().filter(dialogue__in=dialogue_ids))
    verdicts = Verdict.objects.filter(revision__dialogue__in=dialogue_ids)
    verdicts.filter(is_current | Q(decision=Verdict.Decision.ACCEPT)).update(in_force=False)
    Dialogue.objects.filter(id__in=dialogue_ids).update(
        review_round=F("review_round") + 1, priority=Least("priority", Dialogue.Priority.MUST_READ.value)
    )
    transition_dialogues(dialogues, State.PENDING)
