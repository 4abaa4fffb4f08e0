"""Speaks for the models of open rooms. It runs in a worker, and gives the same commands as a browser."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotation.crowd.practice import get_scripted_reply
from annotation.models import ModelSeat, Room, RoomSettings
from annotation.rooms.commands import CommandRefused, command_to_event
from annotation.rooms.log import append_events, append_server_event
from annotation.rooms.log_reader import load_room_state, select_latest_number
from annotation.rooms.state import RoomState
from corpus.models.protocols import get_protocol
from corpus.protocols import SpeakerConfig

MAX_CONCURRENT_ROOMS = 64

_BUSY_POLL_SECONDS = 0.1
_IDLE_POLL_SECONDS = 1
_CLAIM_DURATION = timedelta(seconds=10)  # renewed while the worker lives

logger = logging.getLogger(__name__)


def _get_config(room: Room, state: RoomState) -> SpeakerConfig:
    """A corrected address, key or timeout also holds for open rooms, if they are of the same model."""
    speaker = state.rules.protocol.model_speaker
    config = state.rules.protocol.get_speaker(speaker)
    current_config = get_protocol(RoomSettings.get_for_project(room.project)).get_speaker(speaker)
    names = ("endpoint", "key_variable", "timeout_seconds") if current_config.model == config.model else ()
    return replace(config, **{name: getattr(current_config, name) for name in names})


def take_turn(room_id: int) -> int:
    """Acts if the room awaits its model. Returns the number of the last event that it has considered."""
    room = Room.objects.select_related("article", "project", "protocol").get(pk=room_id)
    state = load_room_state(room)
    if not state.awaits_model:
        return state.number
    from modeling.speakers.replies import ModelFailure, fetch_replies  # most workers never need the client

    speaker, seen_number = state.next_speaker, state.number
    command = {"id": f"model-{seen_number}", "number": state.last_utterance_number}
    config = _get_config(room, state)
    release_connection()
    try:
        if room.kind == Room.Kind.PRACTICE:
            texts = [get_scripted_reply(room.project.language, len(state.utterance_events))]
        else:
            texts = fetch_replies(room, state, config)
    except ModelFailure as failure:
        ModelSeat.objects.filter(room=room_id).update(error=str(failure).replace("\0", ""))
        append_server_event(state, "stall", speaker=speaker, cause=failure.cause)
        return seen_number
    command |= {"type": "say", "text": texts[0]} if len(texts) == 1 else {"type": "suggest", "texts": texts}
    with suppress(CommandRefused):  # the person has retracted or paused meanwhile
        while not append_events([command_to_event(state, speaker, command)]):
            if command["id"] in (state := load_room_state(room)).client_ids:
                break
    return seen_number


def release_connection() -> None:
    """A thread that waits for a model must not hold one of the database's connections."""
    if not connection.in_atomic_block:
        connection.close()


class SpeakerDriver:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_ROOMS, "speaker")
        self._claims: dict[int, tuple[Future[None], datetime]] = {}  # room id -> its turn, and when the claim ends

    def _run_turn(self, room_id: int) -> None:
        try:
            ModelSeat.objects.filter(room=room_id).update(
                handled_number=take_turn(room_id), claimed_until=timezone.now()
            )
        except Exception:
            logger.exception("The model of room %s failed, and is tried again when its claim ends.", room_id)
        finally:
            release_connection()

    def _renew_claims(self, now: datetime) -> None:
        self._claims = {room_id: claim for room_id, claim in self._claims.items() if not claim[0].done()}
        for room_id, (turn, claimed_until) in self._claims.items():
            seat = ModelSeat.objects.filter(room=room_id, claimed_until=claimed_until)
            if claimed_until < now + _CLAIM_DURATION / 2 and seat.update(claimed_until=now + _CLAIM_DURATION):
                self._claims[room_id] = turn, now + _CLAIM_DURATION

    def poll(self) -> bool:
        """Claims the rooms that have new events. Returns whether any room with a model is open."""
        now = timezone.now()
        self._renew_claims(now)
        seats: QuerySet[ModelSeat] = ModelSeat.objects.filter(is_active=True)
        latest_number = Coalesce(select_latest_number("room"), Value(0))
        due_seats = seats.filter(claimed_until__lte=now, handled_number__lt=latest_number)
        for room_id in due_seats.values_list("room", flat=True)[: max(MAX_CONCURRENT_ROOMS - len(self._claims), 0)]:
            if seats.filter(room=room_id, claimed_until__lte=now).update(claimed_until=now + _CLAIM_DURATION):
                self._claims[room_id] = self._executor.submit(self._run_turn, room_id), now + _CLAIM_DURATION
        return seats.exists()

    def run(self) -> None:
        while True:
            try:
                has_rooms = self.poll()
            except Exception as error:
                logger.warning("Polling for model speakers failed: %r", error)
                connection.close()
                has_rooms = False
            time.sleep(_BUSY_POLL_SECONDS if has_rooms else _IDLE_POLL_SECONDS)


def start_speaker_driver() -> None:
    threading.Thread(target=SpeakerDriver().run, name="speakers", daemon=True).start()
