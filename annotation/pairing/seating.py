"""Turns tickets into rooms: for a pair, for one person and a model, or not at all after too long a wait.

Callers hold the project's lock.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from annotation.crowd.progress import set_outcome
from annotation.crowd.room_outcomes import record_wait
from annotation.ledger import add_work_time
from annotation.models import CrowdSettings, ModelSeat, Outcome, Participant, Room, RoomSettings, Ticket
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.opening import open_room
from annotation.rooms.roles import RoleAssigner
from corpus.models.protocols import get_protocol
from duologue.jobs.kinds import MODEL_SPEAKER_QUEUE
from duologue.jobs.models import Worker


def _get_participants(project_id: int, user_ids: Sequence[int]) -> QuerySet[Participant]:
    return Participant.objects.filter(project=project_id, user__in=user_ids)


def record_waits(project_id: int, seconds_by_user: Mapping[int, float]) -> None:
    """For participants, whose waiting is paid as it passes."""
    if participants := list(_get_participants(project_id, list(seconds_by_user))):
        settings = CrowdSettings.get_for_project(project_id)
        for participant in participants:
            record_wait(participant, seconds_by_user[participant.pk], settings)


def open_or_resume_room(settings: RoomSettings, tickets: Sequence[Ticket]) -> bool:
    user_ids = [ticket.user_id for ticket in tickets]
    if paused_room := next((ticket.resumes for ticket in tickets if ticket.resumes), None):
        state = load_room_state(paused_room)
        return state.phase == Room.Phase.PAUSED and append_server_event(state, "resume")
    room = open_room(settings, *user_ids, queued_at=[ticket.since for ticket in tickets])
    if room:
        _end_waits(room, tickets)
    return room is not None


def _end_waits(room: Room, tickets: Sequence[Ticket]) -> None:
    now = timezone.now()
    participants = _get_participants(room.project_id, [ticket.user_id for ticket in tickets] if room.kind else [])
    participant_ids = set(participants.values_list("pk", flat=True))
    for ticket in tickets:
        if ticket.user_id not in participant_ids:
            add_work_time(room.project_id, ticket.user_id, (now - ticket.since).total_seconds())
        elif len(tickets) > 1:  # a model is there at once; the time until `seen_at` is recorded already
            record_waits(room.project_id, {ticket.user_id: (now - ticket.seen_at).total_seconds()})
    participants.update(wait_seconds=0)


def _seat_with_model(settings: RoomSettings, ticket: Ticket) -> str:
    """Returns why no room was opened, or ""."""
    if not Worker.filter_alive().filter(queue=MODEL_SPEAKER_QUEUE).exists():
        return "no_worker"
    if open_or_resume_room(settings, [ticket]):
        ticket.delete()
        return ""
    roles = RoleAssigner(settings, get_protocol(settings).resolve_model(uses_model=True), [ticket.user_id])
    return "no_article" if roles.has_role(ticket.user_id) else "no_role"


def seat_without_partner(settings: RoomSettings, waiting_tickets: dict[int, Ticket], now: datetime) -> None:
    """Removes from `waiting_tickets` those who wait for no person: they get a model, or their time is up."""
    protocol = get_protocol(settings)
    has_fallback = protocol.has_fallback
    participants = _get_participants(settings.project_id, list(waiting_tickets)).in_bulk()
    crowd_settings = CrowdSettings.get_for_project(settings.project_id) if participants or has_fallback else None
    for user_id, ticket in list(waiting_tickets.items()):
        participant = participants.get(user_id)
        wait_seconds = participant.wait_seconds if participant else (now - ticket.since).total_seconds()
        has_timed_out = crowd_settings and wait_seconds >= crowd_settings.max_wait_seconds
        if ticket.resumes_id:
            needs_model = ModelSeat.objects.filter(room=ticket.resumes_id).exists()
        else:
            is_practising = participant and participant.stage == Participant.Stage.PRACTICE
            needs_model = bool(protocol.model_speaker or is_practising or (has_fallback and has_timed_out))
        reason = _seat_with_model(settings, ticket) if needs_model else ticket.reason or "alone"
        if reason and participant and has_timed_out:
            set_outcome(participant, Outcome.PARTNER_LEFT if participant.has_lost_partner else Outcome.NO_PARTNER)
        elif needs_model and reason not in ("", ticket.reason):
            Ticket.objects.filter(pk=ticket.pk).update(reason=reason)
        if needs_model or (participant and has_timed_out):
            del waiting_tickets[user_id]
