"""The state and presence of the rooms that have a socket in this process."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Protocol

import orjson
from django.utils import timezone

from annotation.live.committer import committer
from annotation.live.sockets import database_reader
from annotation.models import Room, Seat
from annotation.pairing.queue import get_resuming_speakers
from annotation.rooms.commands import Command, CommandRefused, command_to_event, parse_client_id
from annotation.rooms.deadlines import get_imminent_pauses
from annotation.rooms.log_reader import load_events_after, select_latest_number
from annotation.rooms.state import PARTNER, Event, RoomState
from duologue.bus import bus, start_background_task
from duologue.database import DatabaseThread, InArray
from duologue.jobs.periodic import poll_in_batches, repeat_forever

_POLL_SECONDS = 3
_MODEL_POLL_SECONDS = 0.15
_REMOTE_PRESENCE_TTL_SECONDS = 3 * _POLL_SECONDS
_SEEN_AT_UPDATE_INTERVAL = timedelta(seconds=20)
_EVENTS_PER_FRAME = 200
_MAX_EVENTS_ON_LOOP = 10

log_loader = DatabaseThread("logs", thread_count=4)
_poll_thread = DatabaseThread("polls")

type Notice = dict[str, Any]


class Listener(Protocol):
    speaker: str

    def send_texts(self, texts: Iterable[str]) -> None: ...


class LiveRoom:
    def __init__(self, state: RoomState) -> None:
        self.state = state
        self.reference_count = 0  # sockets that reference this room, including those that have not joined yet
        self.listeners: list[Listener] = []
        self._lock = asyncio.Lock()
        self._remote_seen_at: dict[str, float] = {}  # speaker -> when another process last reported them present
        self._last_presence: list[str] = []
        self.typing_speakers: set[str] = set()  # since the last poll
        self._last_notice: Notice | None = None

    async def join(self, listener: Listener, after_number: int) -> None:
        async with self._lock:
            await self._catch_up()
            self.listeners.append(listener)
            listener.send_texts(_build_event_frames(self.state.events[after_number:], self.state.get_status()))
        self._last_presence = ["unsent"]
        self._last_notice = None
        self.broadcast_presence()
        bus.publish_to_others("presence", self.state.room_id, self.get_local_speakers(), True)

    def leave(self, listener: Listener) -> None:
        if listener in self.listeners:
            self.listeners.remove(listener)
            if listener.speaker not in self.get_local_speakers():
                bus.publish_to_others("gone", self.state.room_id, listener.speaker)
                self.broadcast_presence()

    async def submit(self, speaker: str, command: Command) -> Event | None:
        """Commits the command's event, then broadcasts it. Returns None if the log already has the command's id."""
        client_id = parse_client_id(command)
        async with self._lock:
            is_up_to_date = False
            while client_id not in self.state.client_ids:
                try:
                    event = command_to_event(self.state, speaker, command)
                except CommandRefused:
                    if is_up_to_date:
                        raise
                else:
                    if event.kind in ("pause", "leave"):
                        event.data["partner_absent"] = PARTNER[speaker] not in self._get_present_speakers()
                    if await committer.commit(event):
                        bus.publish_to_others("room", event.room_id, event.number)
                        self._broadcast_frames(self._apply_events([event]))
                        return event
                # Another process may have appended events, so reload the log before refusing the command.
                await self._catch_up()
                is_up_to_date = True
        return None

    async def catch_up_to(self, number: int) -> None:
        async with self._lock:
            if number > self.state.number:
                await self._catch_up()

    def broadcast(self, frame: dict[str, Any]) -> None:
        self._broadcast_frames([orjson.dumps(frame).decode()])

    def get_local_speakers(self) -> list[str]:
        return sorted({listener.speaker for listener in self.listeners} - {""})

    def update_remote_presence(self, speakers: Sequence[str], *, present: bool) -> None:
        self._remote_seen_at |= dict.fromkeys(speakers, time.monotonic() if present else float("-inf"))
        self.broadcast_presence()

    def _get_present_speakers(self) -> list[str]:
        cutoff = time.monotonic() - _REMOTE_PRESENCE_TTL_SECONDS
        remote_speakers = (speaker for speaker, seen_at in self._remote_seen_at.items() if seen_at > cutoff)
        return sorted({*self.get_local_speakers(), *remote_speakers, *self.state.rules.protocol.model_speaker})

    def set_notice(self, notice: Notice | None) -> None:
        if notice != self._last_notice:
            self._last_notice = notice
            self.broadcast({"type": "notice", "notice": notice})

    def broadcast_presence(self) -> None:
        present = self._get_present_speakers()
        if present != self._last_presence:
            self._last_presence = present
            self.broadcast({"type": "presence", "present": present})

    async def _catch_up(self) -> None:
        while events := await database_reader.run(
            load_events_after, self.state.room_id, self.state.number, _EVENTS_PER_FRAME
        ):
            is_last_page = len(events) < _EVENTS_PER_FRAME
            if len(events) > _MAX_EVENTS_ON_LOOP:  # a reopened room; counting its turns is slow
                self._broadcast_frames(await log_loader.run(self._apply_events, events))
            else:
                self._broadcast_frames(self._apply_events(events))
            if is_last_page:
                break

    def _apply_events(self, events: Sequence[Event]) -> list[str]:
        for event in events:
            self.state.apply(event)
        return list(_build_event_frames(events, self.state.get_status()))

    def _broadcast_frames(self, texts: Sequence[str]) -> None:
        for listener in tuple(self.listeners):
            listener.send_texts(texts)


def _build_event_frames(events: Sequence[Event], status: dict[str, Any]) -> Iterator[str]:
    """`status` is that after the last of `events`. Every frame before the last has `more`."""
    for start in range(0, max(len(events), 1), _EVENTS_PER_FRAME):
        end = start + _EVENTS_PER_FRAME
        frame = {"type": "events", "events": [event.to_public_dict() for event in events[start:end]], "status": status}
        yield orjson.dumps(frame | {"more": True} if end < len(events) else frame).decode()


live_rooms: dict[int, LiveRoom] = {}


def _on_event(room_id: int, number: int) -> None:
    room = live_rooms.get(room_id)
    if room and number > room.state.number:
        start_background_task(room.catch_up_to(number))


def _on_presence(room_id: int, speakers: list[str], reply_requested: bool) -> None:
    if room := live_rooms.get(room_id):
        room.update_remote_presence(speakers, present=True)
        if reply_requested:
            bus.publish_to_others("presence", room_id, room.get_local_speakers(), False)


def _on_gone(room_id: int, speaker: str) -> None:
    if room := live_rooms.get(room_id):
        room.update_remote_presence([speaker], present=False)


def _on_typing(room_id: int, speaker: str) -> None:
    if room := live_rooms.get(room_id):
        room.typing_speakers.add(speaker)
        room.broadcast({"type": "typing", "speaker": speaker})


def _sync_with_database(speakers_by_room: dict[int, list[str]]) -> list[tuple[int, int | None]]:
    """Updates `seen_at` for the connected speakers, and returns (room id, latest event number) for each room."""
    now = timezone.now()
    for speaker in "AB":
        room_ids = [room_id for room_id, speakers in speakers_by_room.items() if speaker in speakers]
        stale_seats = Seat.objects.filter(
            InArray("room", room_ids), speaker=speaker, is_active=True, seen_at__lt=now - _SEEN_AT_UPDATE_INTERVAL
        )
        if stale_ids := list(stale_seats.order_by().values_list("id", flat=True)):
            Seat.objects.filter(id__in=stale_ids).update(seen_at=now)
    return _get_latest_numbers(list(speakers_by_room))


def _get_latest_numbers(room_ids: list[int]) -> list[tuple[int, int | None]]:
    return list(Room.objects.filter(InArray("id", room_ids)).values_list("id", select_latest_number("pk")))


def _sync_notices(room_ids: list[int], typists: set[tuple[int, str]]) -> dict[int, Notice]:
    """Records typing as activity. Returns a notice for each room that is about to pause, or that someone resumes."""
    now = timezone.now()
    seats = Seat.objects.filter(room__in=[room_id for room_id, _speaker in typists]).order_by()
    stale_seats = seats.exclude(typed_at__gt=now - _SEEN_AT_UPDATE_INTERVAL).values_list("id", "room", "speaker")
    if stale_ids := [row[0] for row in stale_seats if row[1:] in typists]:
        Seat.objects.filter(id__in=stale_ids).update(typed_at=now)
    notices: dict[int, Notice] = {
        room_id: {"kind": "resuming", "speaker": speaker} for room_id, speaker in get_resuming_speakers(room_ids)
    }
    for room_id, deadline in get_imminent_pauses(room_ids).items():
        seconds = max(round((deadline.pauses_at - now).total_seconds()), 1)
        notices[room_id] = {"kind": "pausing", "speaker": deadline.absent_speaker, "seconds": seconds}
    return notices


async def _poll_rooms(rooms: Sequence[LiveRoom]) -> None:
    """Recovers from lost bus notifications."""
    speakers_by_room = {room.state.room_id: room.get_local_speakers() for room in rooms}
    for room_id, number in await _poll_thread.run(_sync_with_database, speakers_by_room):
        _on_event(room_id, number or 0)
    typists = {(room.state.room_id, speaker) for room in rooms for speaker in room.typing_speakers}
    for room in rooms:
        room.typing_speakers.clear()
    notices = await _poll_thread.run(_sync_notices, list(speakers_by_room), typists)
    for room in rooms:
        room.set_notice(notices.get(room.state.room_id))
        local_speakers = room.get_local_speakers()
        if len(local_speakers) == 1:
            bus.publish_to_others("presence", room.state.room_id, local_speakers, False)
            room.broadcast_presence()


async def _poll_model_rooms() -> None:
    """A model speaks in a worker, which has no way to notify this process."""
    rooms = live_rooms.items()
    if room_ids := [key for key, room in rooms if room.state.rules.protocol.model_speaker and room.state.awaits_model]:
        for room_id, number in await _poll_thread.run(_get_latest_numbers, room_ids):
            _on_event(room_id, number or 0)


async def watch_rooms() -> None:
    bus.subscribe("room", _on_event)
    bus.subscribe("presence", _on_presence)
    bus.subscribe("gone", _on_gone)
    bus.subscribe("typing", _on_typing)
    await asyncio.gather(
        poll_in_batches(live_rooms.values, _poll_rooms, _POLL_SECONDS),
        repeat_forever(_poll_model_rooms, _MODEL_POLL_SECONDS),
    )
