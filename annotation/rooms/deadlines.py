"""Pauses rooms with a disconnected or idle speaker, and expires paused rooms that nobody resumed."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Max
from django.utils import timezone
from django.utils.translation import gettext as _

from annotation.models import Room, RoomSettings
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.opening import get_idle_timeout
from annotation.rooms.state import OPEN, PAUSED
from duologue.errors import BadInput

_WARNING_PERIOD = timedelta(seconds=60)
_ABSENCE_TIMEOUT = timedelta(seconds=30)  # above the interval at which `seen_at` is updated


class IdleDeadline(NamedTuple):
    pauses_at: datetime
    warns_at: datetime
    absent_speaker: str  # "" unless one disconnected before the other


def sweep_rooms() -> None:
    for room_id in Room.objects.filter(deadline__lte=timezone.now()).values_list("id", flat=True)[:500]:
        _enforce_deadline(room_id)


def _enforce_deadline(room_id: int) -> None:
    room = Room.objects.select_related("article", "project").get(pk=room_id)
    now = timezone.now()
    state = load_room_state(room)
    # Check the deadline after loading the log: a later phase change takes the next event number, so appending fails.
    overdue_room = Room.objects.filter(pk=room_id, phase=state.phase, deadline__lte=now)
    if not overdue_room.exists():
        return
    if state.phase == PAUSED:
        append_server_event(state, "expire")
        return
    idle_deadline = _compute_idle_deadline(room)
    if idle_deadline.pauses_at > now:
        overdue_room.update(deadline=idle_deadline.pauses_at)
    elif state.awaits_model:
        append_server_event(state, "stall", speaker=state.next_speaker, cause="no_worker")
    else:
        kind = "idle_end" if room.kind and not room.dialogue_id else "timeout"
        append_server_event(state, kind, speaker=idle_deadline.absent_speaker or state.awaited_speaker)


def _compute_idle_deadline(room: Room) -> IdleDeadline:
    idle_timeout = get_idle_timeout(room.kind, RoomSettings.get_for_project(room.project))
    last_event_at = room.events.aggregate(latest=Max("created_at"))["latest"] or room.created_at
    active_at = max([last_event_at, *filter(None, room.seats.values_list("typed_at", flat=True))])
    seen_at_by_speaker = dict(room.seats.values_list("speaker", "seen_at"))
    pauses_at = min(active_at, *seen_at_by_speaker.values()) + idle_timeout
    cutoff = max(seen_at_by_speaker.values()) - _ABSENCE_TIMEOUT
    return IdleDeadline(
        pauses_at,
        warns_at=pauses_at - min(_WARNING_PERIOD, idle_timeout / 2),
        absent_speaker=next((speaker for speaker, seen_at in seen_at_by_speaker.items() if seen_at < cutoff), ""),
    )


def get_imminent_pauses(room_ids: Collection[int]) -> dict[int, IdleDeadline]:
    """Returns the deadline of each of `room_ids` whose speakers should now be warned of it."""
    now = timezone.now()
    open_rooms = Room.objects.filter(phase=OPEN)
    deadlines = {}
    for room in open_rooms.filter(id__in=room_ids, deadline__lte=now + _WARNING_PERIOD).select_related("project"):
        idle_deadline = _compute_idle_deadline(room)
        if idle_deadline.warns_at <= now:
            deadlines[room.pk] = idle_deadline
        elif idle_deadline.pauses_at > now + _WARNING_PERIOD:
            open_rooms.filter(pk=room.pk).update(deadline=idle_deadline.pauses_at)
    return deadlines


def close_room(room: Room) -> None:
    """Ends a room on an admin's behalf. Its transcript is kept and its article slot is released."""
    while (state := load_room_state(room)).phase in (OPEN, PAUSED):
        if append_server_event(state, "close"):
            return
    raise BadInput(_("This room has already ended."))


def close_article_rooms(article_ids: Sequence[int], **signal_kwargs: Any) -> None:
    for room in Room.objects.filter(article__in=article_ids, phase__in=Room.LIVE):
        close_room(room)


def close_dialogue_rooms(dialogue_ids: Sequence[int], **signal_kwargs: Any) -> None:
    for room in Room.objects.filter(dialogue__in=dialogue_ids, phase__in=Room.LIVE):
        close_room(room)
