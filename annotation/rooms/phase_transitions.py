"""Applies the side effects of a phase change, in the transaction that commits its event.

That transaction holds the project lock.
"""

from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from annotation.crowd.room_outcomes import record_abandoned_room, record_finished_room
from annotation.ledger import add_work_time
from annotation.models import ModelSeat, Room, RoomSettings
from annotation.review.analysis import ContentAnalysis, DialogueContent
from annotation.review.drafts import save_draft
from annotation.review.submission import analyse_content, create_dialogue, set_authors, submit_revision
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.opening import get_idle_timeout, open_room
from annotation.rooms.state import ABANDONED, FINISHED, OPEN, PARTNER, PAUSED, PHASE_BY_EVENT_KIND, Event, RoomState
from corpus.dialogues.states import adjust_slot_count
from corpus.models import Article, Dialogue

SILENCE_TIMEOUT = timedelta(minutes=2)

_TIMEOUT_KINDS = ("timeout", "idle_end")


class PhaseTransition:
    """The constructor reads and analyses the log, before the transaction. If the log grows, `event` is not stored."""

    def __init__(self, event: Event, state: RoomState | None) -> None:
        room = Room.objects.select_related("article", "project").get(pk=event.room_id)
        self.event = event
        self.project_id = room.project_id
        self._state = state or load_room_state(room)
        self._analysis = None
        if event.kind == "finish" and room.kind != Room.Kind.PRACTICE:
            dialogue = room.dialogue or Dialogue(project=room.project, article=room.article, **_get_rule_fields(room))
            self._analysis = analyse_content(dialogue, _build_content(self._state))

    def apply(self) -> None:
        _apply_phase_transition(self.event, self._state, self._analysis)


def _apply_phase_transition(event: Event, state: RoomState, analysis: ContentAnalysis | None) -> None:
    room = Room.objects.select_related("article", "project").get(pk=event.room_id)
    settings = RoomSettings.get_for_project(room.project)
    now = timezone.now()
    user_id_by_speaker = dict(room.seats.values_list("speaker", "user"))
    room.abandoned_by_id = _get_abandoning_user_id(room, event, state, user_id_by_speaker)
    if room.phase == OPEN:
        _record_work_time(room, event, now)
    is_rework = room.dialogue_id is not None
    room.phase = PHASE_BY_EVENT_KIND[event.kind]
    room.opened_at = now if room.phase == OPEN else room.opened_at
    timeouts = {OPEN: get_idle_timeout(room.kind, settings), PAUSED: timedelta(hours=settings.resume_hours)}
    room.deadline = now + timeouts[room.phase] if room.phase in timeouts else None
    if room.phase in (OPEN, FINISHED):
        room.stopped_by_id, room.stopped_how = None, ""
    elif event.kind != "expire":  # an expired room keeps the `stopped_by` of its pause
        room.stopped_by_id, room.stopped_how = user_id_by_speaker.get(event.speaker), event.kind
    if room.phase == FINISHED and room.kind != Room.Kind.PRACTICE:
        room.dialogue = _submit_transcript(room, _build_content(state), analysis, user_id_by_speaker)
    elif room.phase == ABANDONED and room.dialogue:  # reopened for rework, which continues on the draft
        save_draft(room.dialogue, _build_content(state))
    elif room.phase == ABANDONED and room.kind != Room.Kind.PRACTICE:
        adjust_slot_count(room.article_id, -1)
    room.save()
    room.seats.update(is_active=room.phase == OPEN, seen_at=now)
    if state.rules.protocol.model_speaker:
        ModelSeat.objects.filter(room=room).update(is_active=room.phase == OPEN)
    if room.kind and not is_rework:
        _settle_participants(room, event, state, settings, user_id_by_speaker)
    if event.kind == "block":
        user_id, partner_id = user_id_by_speaker[event.speaker], user_id_by_speaker[PARTNER[event.speaker]]
        room.project.blocks.create(room=room, user_id=user_id, partner_id=partner_id, reason=event.data["text"])
    if event.kind == "report":
        Article.objects.filter(pk=room.article_id, status=Article.Status.ACCEPTED).update(
            status=Article.Status.HELD, reason=Article.Reason.REPORTED, note=event.data["text"]
        )
        open_room(settings, *user_id_by_speaker.values(), is_replacement=True)


def _record_work_time(room: Room, event: Event, now: datetime) -> None:
    """Someone who timed out is counted until they were last seen."""
    for user_id, seen_at in room.seats.values_list("user", "seen_at"):
        end = seen_at if event.kind in _TIMEOUT_KINDS and user_id == room.abandoned_by_id else now
        add_work_time(room.project_id, user_id, (end - (room.opened_at or room.created_at)).total_seconds())


def _settle_participants(
    room: Room, event: Event, state: RoomState, settings: RoomSettings, user_ids: dict[str, int]
) -> None:
    if room.phase == FINISHED:
        record_finished_room(room, list(user_ids.values()), settings)
    elif room.phase == ABANDONED and room.kind == Room.Kind.CROWD:
        # A phone's connection drops whenever its screen locks, which is no reason to lose pay.
        unpaid_id = None if event.data.get("partner_absent") else room.abandoned_by_id
        turn_counts = {
            user_id: state.count_turns(speaker) for speaker, user_id in user_ids.items() if user_id != unpaid_id
        }
        record_abandoned_room(room, turn_counts)


def _get_abandoning_user_id(
    room: Room, event: Event, state: RoomState, user_id_by_speaker: dict[str, int]
) -> int | None:
    """Returns who is charged if the room ends unfinished. `room` is as it was before `event`."""
    if event.kind == "expire":
        return room.abandoned_by_id
    if event.kind not in ("pause", "leave", *_TIMEOUT_KINDS):
        return None
    if room.phase == PAUSED:  # leaving counts only if the partner's pause has just begun
        was_voluntary = room.stopped_how == "pause" and room.abandoned_by_id == room.stopped_by_id
        return (
            user_id_by_speaker[event.speaker]
            if was_voluntary and _has_recent_event(room, event)
            else room.abandoned_by_id
        )
    if state.awaits_model:
        return None
    if (
        event.kind not in _TIMEOUT_KINDS
        and not state.rules.protocol.model_speaker
        and _has_partner_vanished(room, event, state)
    ):
        return user_id_by_speaker[PARTNER[event.speaker]]
    return user_id_by_speaker.get(event.speaker)


def _has_recent_event(room: Room, event: Event) -> bool:
    cutoff = timezone.now() - SILENCE_TIMEOUT
    return room.created_at > cutoff or room.events.filter(number__lt=event.number, created_at__gt=cutoff).exists()


def _has_partner_vanished(room: Room, event: Event, state: RoomState) -> bool:
    """Whether the partner is disconnected, or has kept the speaker of `event` waiting for `SILENCE_TIMEOUT`."""
    seat = room.seats.get(speaker=PARTNER[event.speaker])
    cutoff = timezone.now() - SILENCE_TIMEOUT
    if event.data.get("partner_absent") or seat.seen_at < cutoff:
        return True
    is_active = (seat.typed_at and seat.typed_at > cutoff) or _has_recent_event(room, event)
    return not is_active and state.awaited_speaker == seat.speaker


def _get_rule_fields(room: Room) -> dict[str, Any]:
    return {"rule_settings": room.rule_settings, "protocol": room.protocol}


def _build_content(state: RoomState) -> DialogueContent:
    return DialogueContent(state.scenario, state.get_utterances(), state.claim)


def _submit_transcript(
    room: Room, content: DialogueContent, analysis: ContentAnalysis | None, user_id_by_speaker: dict[str, int]
) -> Dialogue:
    dialogue = room.dialogue
    if dialogue:
        content = save_draft(dialogue, content)
    else:
        name = f"room-{room.pk}-{room.article.digest % 16**6:06x}"
        dialogue = create_dialogue(
            room.project,
            room.article,
            Dialogue.Origin.ROOM,
            name=name,
            goal=room.goal or None,
            **_get_rule_fields(room),
        )
        set_authors(dialogue, user_id_by_speaker)
    submit_revision(dialogue, content, analysis)  # returns it for rework if an upgrade has made a rule stricter
    return dialogue
