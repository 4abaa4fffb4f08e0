"""Moves a participant from stage to stage, and gives them exactly one completion code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from annotation.models import CrowdSettings, Outcome, Participant, Seat, Ticket
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User

Stage = Participant.Stage

_SEEN_AT_UPDATE_INTERVAL = timedelta(seconds=20)


@contextmanager
def lock_participant(participant: Participant) -> Iterator[CrowdSettings]:
    with transaction.atomic():
        lock_project(participant.project_id)
        participant.refresh_from_db()
        yield CrowdSettings.get_for_project(participant.project_id)


def get_next_stage(stage: str, settings: CrowdSettings) -> str:
    """Returns "" after the last."""
    is_used = {
        Stage.QUIZ: settings.quiz,
        Stage.PRACTICE: settings.has_practice_room,
        Stage.WORK: True,
        Stage.QUESTIONNAIRE: settings.final_questionnaire,
    }
    return next((later for later in list(Stage)[Stage.values.index(stage) + 1 :] if is_used[later]), "")


def set_outcome(participant: Participant, outcome: Outcome) -> None:
    """The first outcome stays. The caller holds the project's lock, under which it has read `participant`."""
    if not participant.outcome:
        participant.outcome = outcome
        participant.code = participant.link.codes[outcome]
        participant.save(update_fields=["outcome", "code"])
        Ticket.objects.filter(project=participant.project_id, user=participant.user_id).delete()


def advance_stage(participant: Participant, settings: CrowdSettings) -> None:
    """The caller holds the project's lock."""
    if stage := get_next_stage(participant.stage, settings):
        participant.stage = stage
        participant.save(update_fields=["stage"])
    else:
        set_outcome(participant, Outcome.DONE)


def mark_seen(participant: Participant) -> None:
    if participant.seen_at < (now := timezone.now()) - _SEEN_AT_UPDATE_INTERVAL:
        Participant.objects.filter(pk=participant.pk).update(seen_at=now)


def is_at_stage(participant: Participant, stage: str) -> bool:
    return participant.stage == stage and not participant.outcome


def decide_approval(participant: Participant, actor: User | None, *, is_approved: bool) -> None:
    with lock_participant(participant) as settings:
        if is_at_stage(participant, Stage.APPROVAL):
            advance_stage(participant, settings) if is_approved else set_outcome(participant, Outcome.SCREENED_OUT)
            record_audit_entry(
                participant.project_id, actor, Action.PERSON, participant.user.username, approved=is_approved
            )


def grade_quiz(participant: Participant, answers: Sequence[str], attempt_index: int) -> None:
    """`attempt_index` is that of the page, so that sending it twice uses one attempt."""
    with lock_participant(participant) as settings:
        quiz = settings.get_quiz()
        if not is_at_stage(participant, Stage.QUIZ) or attempt_index != len(participant.quiz_scores):
            return
        right_count = sum(answer == question.answer for answer, question in zip(answers, quiz, strict=False))
        participant.quiz_scores.append(100 * right_count // len(quiz) if quiz else 100)
        participant.save(update_fields=["quiz_scores"])
        if participant.quiz_scores[-1] >= settings.pass_percent:
            advance_stage(participant, settings)
        elif len(participant.quiz_scores) >= settings.max_attempts:
            set_outcome(participant, Outcome.SCREENED_OUT)


def save_final_answers(participant: Participant, answers: list[dict[str, str]]) -> None:
    with lock_participant(participant) as settings:
        if is_at_stage(participant, Stage.QUESTIONNAIRE):
            participant.answers = answers
            participant.save(update_fields=["answers"])
            advance_stage(participant, settings)


def stop_after_lost_partner(participant: Participant) -> None:
    with lock_participant(participant):
        is_seated = Seat.objects.filter(user=participant.user_id, is_active=True).exists()
        if participant.may_chat and participant.has_lost_partner and not is_seated:
            set_outcome(participant, Outcome.PARTNER_LEFT)
