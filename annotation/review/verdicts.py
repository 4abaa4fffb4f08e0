"""Reviewers' verdicts, second opinions, and an admin's settlement when the two differ."""

from collections.abc import Mapping, Sequence

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from annotation.models import ReviewSettings
from annotation.review.edits import apply_edits, check_edits, get_changed_texts, have_conflicting_edits
from annotation.review.queue import build_own_work_filter, get_reviewable_dialogues
from annotation.review.states import State, lock_and_refresh, transition_dialogues
from annotation.review.suspension import suspend_failing_authors
from corpus.availability import is_article_usable
from corpus.dialogues.masking import add_flags, find_occurrences, get_flagged_text
from corpus.digests import compute_digest
from corpus.models import Dialogue, Flag, Revision, Verdict
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.models import Membership
from duologue.errors import BadInput

Decision, Basis = Verdict.Decision, Verdict.Basis

STATE_BY_DECISION: dict[str, str] = {
    Decision.ACCEPT: State.ACCEPTED,
    Decision.RETURN: State.RETURNED,
    Decision.DISCARD: State.DISCARDED,
}


def is_own_dialogue(access: Access, dialogue: Dialogue) -> bool:
    return Dialogue.objects.filter(build_own_work_filter(access), pk=dialogue.pk).exists()


def can_submit_verdict(access: Access, dialogue: Dialogue) -> bool:
    if dialogue.state == State.DISPUTED:
        return (
            access.can_manage
            and not is_own_dialogue(access, dialogue)
            and not _has_conflict_of_interest(access, dialogue)
        )
    return (
        access.can_review
        and dialogue.state == State.PENDING
        and get_reviewable_dialogues(access).filter(pk=dialogue.pk).exists()
    )


def _has_conflict_of_interest(access: Access, dialogue: Dialogue) -> bool:
    """Returns whether `access.user` was one of the two reviewers, and another admin can settle the dispute."""
    reviewer_ids = dialogue.revision.verdicts.filter(review_round=dialogue.review_round).values("reviewer")
    neutral_admins = access.project.memberships.filter(is_admin=True, suspended=False).exclude(user__in=reviewer_ids)
    return reviewer_ids.filter(reviewer=access.user).exists() and _exclude_authors(neutral_admins, dialogue).exists()


def _exclude_authors(members: QuerySet[Membership], dialogue: Dialogue) -> QuerySet[Membership]:
    if dialogue.origin == Dialogue.Origin.DELIVERY and dialogue.team_id:
        members = members.exclude(team=dialogue.team_id)
    return members.exclude(user__in=dialogue.authorships.values("user"))


def submit_verdict(
    *,
    access: Access,
    dialogue: Dialogue,
    decision: str,
    reasons: Sequence[str] = (),
    comment: str = "",
    notes: Mapping[str, str] | None = None,
    edits: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    ratings: Mapping[str, int] | None = None,
    seconds: int | None = None,
    review_round: int | None = None,
) -> Verdict:
    """Stores a verdict and updates the dialogue's state. Raises `BadInput` if `review_round` is stale.

    `notes`, `edits` and `labels` are keyed by the utterance's index.
    """
    settings = ReviewSettings.get_for_project(dialogue.project_id)
    notes = dict(notes or {})
    labels = labels or {}
    changed_texts = get_changed_texts(dialogue, edits) if edits else {}
    if decision != Decision.ACCEPT and dialogue.state == State.DISPUTED:
        changed_texts = {}  # the reviewers' edits, which the page filled in
    if changed_texts and decision != Decision.ACCEPT:
        raise BadInput(_("Edits are saved only with Accept. Undo them, or put them in a comment."))
    analysis = check_edits(dialogue, changed_texts) if changed_texts else None
    review_round = dialogue.review_round if changed_texts and review_round is None else review_round
    with lock_and_refresh(dialogue):
        if is_own_dialogue(access, dialogue):
            raise BadInput(_("Nobody reviews their own dialogue."))
        if not can_submit_verdict(access, dialogue) or review_round not in (None, dialogue.review_round):
            raise BadInput(_("This dialogue has been reviewed already, or another reviewer holds it."))
        validate_verdict(dialogue, settings, decision, reasons, comment, notes)
        _validate_annotations(dialogue, settings, [*(edits or ()), *labels], labels, ratings or {})
        keys = [record["key"] for record in dialogue.revision.records] if notes or labels else []
        previous_verdict = dialogue.revision.verdicts.filter(review_round=dialogue.review_round).first()
        verdict = dialogue.revision.verdicts.create(
            project=access.project,
            review_round=dialogue.review_round,
            reviewer=access.user,
            basis=Basis.SETTLEMENT if dialogue.state == State.DISPUTED else Basis.READING,
            decision=decision,
            reasons=list(reasons),
            comment=comment,
            notes={keys[int(index)]: note for index, note in notes.items()},
            edits=changed_texts or None,
            labels={keys[int(index)]: label for index, label in labels.items()} if settings.get_label_names() else None,
            ratings=ratings or None,
            seconds=seconds and min(seconds, 60 * settings.claim_minutes),  # a longer time was a break
        )
        if verdict.basis == Basis.READING and previous_verdict:
            agreed = previous_verdict.decision == decision
            Verdict.objects.filter(pk__in=[previous_verdict.pk, verdict.pk]).update(agreed=agreed)
            if agreed and not have_conflicting_edits(previous_verdict, verdict):
                _apply_decision(dialogue, decision, settings)
            else:
                transition_dialogues([dialogue], State.DISPUTED)
        elif verdict.basis == Basis.READING and _needs_second_reviewer(access, dialogue, settings):
            dialogue.priority = min(dialogue.priority, Dialogue.Priority.MUST_READ)
            dialogue.claimed_by = dialogue.claimed_until = None
            dialogue.save(update_fields=["priority", "claimed_by", "claimed_until"])
        else:
            _apply_decision(dialogue, decision, settings)
        details = {"decision": decision, "reasons": verdict.reasons, "state": dialogue.state}
        record_audit_entry(
            dialogue.project_id,
            access.user,
            Action.VERDICT,
            f"#{dialogue.pk}",
            revision=dialogue.revision_number,
            **details,
        )
        if dialogue.state == State.ACCEPTED:
            is_settlement = verdict.basis == Basis.SETTLEMENT  # the admin's page offers the reviewers' edits
            apply_edits(dialogue, [verdict] if is_settlement else filter(None, (previous_verdict, verdict)), analysis)
    return verdict


def _validate_annotations(
    dialogue: Dialogue,
    settings: ReviewSettings,
    indexes: list[str],
    labels: Mapping[str, str],
    ratings: Mapping[str, int],
) -> None:
    if not set(indexes) <= set(map(str, range(dialogue.utterance_count))):
        raise BadInput(_("The dialogue has no such utterance."))
    if not (
        set(labels.values()) <= set(settings.get_label_names()) and set(ratings) <= set(settings.get_rating_names())
    ):
        raise BadInput(_("This project has no such rating or label."))


def validate_verdict(
    dialogue: Dialogue,
    settings: ReviewSettings,
    decision: str,
    reasons: Sequence[str],
    comment: str,
    notes: dict[str, str],
) -> None:
    if not set(reasons) <= dict(settings.get_reason_choices()).keys():
        raise BadInput(_("This project has no such reason code."))
    if not set(notes) <= set(map(str, range(dialogue.utterance_count))):
        raise BadInput(_("A comment names an utterance that the dialogue does not have."))
    if decision != Decision.ACCEPT and not (reasons or comment.strip() or notes):
        raise BadInput(_("Give the authors a reason."))
    if decision == Decision.RETURN and dialogue.origin == Dialogue.Origin.CORPUS:
        raise BadInput(_("An imported dialogue has no authors to return it to. Accept or discard it."))
    if decision == Decision.ACCEPT and dialogue.revision.violations:
        raise BadInput(_("A dialogue that violates a rule cannot be accepted."))
    if decision == Decision.ACCEPT and not is_article_usable(dialogue.article):
        raise BadInput(_("Its article is held or rejected. An admin must accept that first."))


def _needs_second_reviewer(access: Access, dialogue: Dialogue, settings: ReviewSettings) -> bool:
    if compute_digest(dialogue.name, str(dialogue.review_round)) % 100 >= settings.second_review_percent:
        return False
    reviewers = access.project.memberships.filter(is_reviewer=True, suspended=False).exclude(user=access.user)
    return _exclude_authors(reviewers, dialogue).exists()


def has_reached_return_limit(dialogue: Dialogue, settings: ReviewSettings) -> bool:
    """Whether returning the current revision would discard the dialogue."""
    previous_returns = Verdict.objects.filter(
        revision__dialogue=dialogue,
        revision__number__lt=dialogue.revision_number,
        decision=Decision.RETURN,
        in_force=True,
    ).exclude(basis=Basis.BATCH)
    return previous_returns.order_by().values("revision").distinct().count() >= settings.max_returns


def _apply_decision(dialogue: Dialogue, decision: str, settings: ReviewSettings) -> None:
    verdicts = dialogue.revision.verdicts.all()
    if dialogue.revision.edited_by_id:  # the verdicts that led to the edit are on the revisions before it
        submitted_number = dialogue.revisions.filter(edited_by=None).order_by("-number").values("number")[:1]
        verdicts = Verdict.objects.filter(revision__dialogue=dialogue, revision__number__gte=submitted_number)
    verdicts.filter(decision=decision).update(in_force=Q(review_round=dialogue.review_round), overturned=False)
    verdicts.exclude(decision=decision).update(in_force=False, overturned=True)
    is_final_return = decision == Decision.RETURN and has_reached_return_limit(dialogue, settings)
    transition_dialogues([dialogue], State.DISCARDED if is_final_return else STATE_BY_DECISION[decision])
    if decision != Decision.ACCEPT:
        suspend_failing_authors(dialogue, settings)


def get_visible_verdicts(access: Access, dialogue: Dialogue) -> list[Verdict]:
    """Everyone sees the verdicts in force. Others' verdicts on a revision are hidden while it awaits review."""
    verdicts = Verdict.objects.filter(revision__dialogue=dialogue).select_related("reviewer", "revision")
    if not access.can_review:
        return list(verdicts.filter(in_force=True))
    if dialogue.state == State.PENDING:
        return list(verdicts.filter(Q(in_force=True) | Q(reviewer=access.user)))
    if access.can_manage:
        return list(verdicts)
    return list(verdicts.filter(Q(in_force=True) | Q(reviewer=access.user) | Q(review_round=dialogue.review_round)))


def get_last_read_revision(dialogue: Dialogue) -> Revision | None:
    """The latest earlier revision that a reviewer read, or else the latest that was returned with its batch."""
    earlier = dialogue.revisions.filter(number__lt=dialogue.revision_number).order_by("-number")
    was_read = Q(verdicts__basis__in=[Basis.READING, Basis.SETTLEMENT])
    return earlier.filter(was_read).first() or earlier.filter(verdicts__basis=Basis.BATCH).first()


@transaction.atomic
def clear_personal_data(*, access: Access, flag: Flag, cleared: bool) -> None:
    """Sets whether releases include the span of `flag` unmasked. A verdict never clears a flag."""
    if is_own_dialogue(access, flag.revision.dialogue):
        raise BadInput(_("Nobody reviews their own dialogue."))
    flag.cleared_by = access.user if cleared else None
    flag.save(update_fields=["cleared_by"])
    details = dict(flag.details)
    details["utterance"] = flag.revision.get_utterance_index(details.pop("key"))
    record_audit_entry(
        access.project.pk, access.user, Action.CLEARED, f"#{flag.revision.dialogue_id}", cleared=cleared, **details
    )


def mask_text(*, access: Access, dialogue: Dialogue, text: str) -> int:
    """Masks every occurrence of `text` in the dialogue's later releases, and returns their number."""
    with lock_and_refresh(dialogue):
        if is_own_dialogue(access, dialogue):
            raise BadInput(_("Nobody reviews their own dialogue."))
        revision = dialogue.revision
        spans = list(find_occurrences(revision, [text.strip()])) if text.strip() else []
        if not spans:
            raise BadInput(_("The dialogue does not contain this text. Select it within one utterance."))
        add_flags(revision, spans)
        for flag in revision.flags.filter(kind=Flag.Kind.PERSONAL_DATA).exclude(cleared_by=None):
            if get_flagged_text(flag) == text.strip():
                revision.flags.filter(pk=flag.pk).update(cleared_by=None)
        record_audit_entry(dialogue.project_id, access.user, Action.MASKED, f"#{dialogue.pk}", revision=revision.number)
    return len(spans)
