"""Appends to a room's event log. Every write to a room goes through this module."""

import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import orjson
from django.db import transaction

from annotation.models import RoomEvent
from annotation.review.analysis import DialogueContent
from annotation.rooms.phase_transitions import PhaseTransition
from annotation.rooms.state import PHASE_BY_EVENT_KIND, Event, RoomState
from corpus.dialogues.citation_labels import Labels
from duologue.accounts.locks import lock_project
from duologue.bus import bus
from duologue.database import get_database_timestamp, insert_rows

_COLUMNS = ("room_id", "number", "client_id", "speaker", "kind", "created_at", "data")


def append_events(events: Sequence[Event], state: RoomState | None = None) -> set[int]:
    """Commits `events`, one per room, and returns the ids of the rooms whose event was stored.

    An event is skipped if another writer has used its number: reload that room's log and revalidate the command.
    `state` is that of a single event's room, if the caller has loaded it.
    """
    transitions = [PhaseTransition(event, state) for event in events if event.kind in PHASE_BY_EVENT_KIND]
    with transaction.atomic() if transitions else nullcontext():
        # Lock before inserting, the same order as callers that already hold the lock, to prevent deadlocks.
        for project_id in sorted(transition.project_id for transition in transitions):
            lock_project(project_id)
        stored_room_ids = _insert_events(events, skip_conflicts=True)
        for transition in transitions:
            if transition.event.room_id in stored_room_ids:
                transition.apply()
    return stored_room_ids


def _insert_events(events: Sequence[Event], *, skip_conflicts: bool) -> set[int]:
    now = get_database_timestamp()
    rows = [(*event[:-1], now, orjson.dumps(event.data).decode()) for event in events]
    return {
        row[0] for row in insert_rows(RoomEvent, _COLUMNS, rows, returning="room_id", skip_conflicts=skip_conflicts)
    }


def append_server_event(state: RoomState, kind: str, *, speaker: str = "", **data: Any) -> bool:
    """Appends an event that does not come from a socket. Returns False if `state` is stale."""
    event = Event(state.room_id, state.number + 1, uuid.uuid4().hex, speaker, kind, data)
    if not append_events([event], state):
        return False
    state.apply(event)
    transaction.on_commit(partial(bus.publish, "room", event.room_id, event.number))
    return True


def append_rework_events(state: RoomState, speaker: str, content: DialogueContent, labels: Labels) -> bool:
    """Replaces the room's transcript by `content`, in the caller's transaction. Returns False if `state` is stale."""
    if not append_server_event(state, "rework", speaker=speaker, text=content.scenario, claim=content.claim):
        return False
    events = [
        Event(
            state.room_id, number, uuid.uuid4().hex, utterance["speaker"], "say",
            {name: value for name, value in utterance.items() if name not in ("speaker", "key")}
            | ({"label": labels[utterance["key"]]} if utterance["key"] in labels else {}),
        )
        for number, utterance in enumerate(content.utterances, state.number + 1)
    ]  # fmt: skip
    _insert_events(events, skip_conflicts=False)
    return True
