"""Reads a room's log."""

import orjson
from django.db.models import OuterRef, Subquery

from annotation.models import Room, RoomEvent
from annotation.rooms.state import Event, RoomState
from annotation.rules import Rules
from annotation.thresholds import RuleSettings
from corpus.models.protocols import get_protocol


def load_events_after(room_id: int, number: int, limit: int | None = None) -> list[Event]:
    rows = RoomEvent.objects.filter(room=room_id, number__gt=number).order_by("number")[:limit]
    return [
        Event(room_id, number, client_id, speaker, kind, orjson.loads(data))
        for number, client_id, speaker, kind, data in rows.values_list("number", "client_id", "speaker", "kind", "data")
    ]


def select_latest_number(room_column: str) -> Subquery:
    return Subquery(RoomEvent.objects.filter(room=OuterRef(room_column)).order_by("-number").values("number")[:1])


def load_room_state(room: Room) -> RoomState:
    rules = Rules(room.article.full_text, RuleSettings(**room.rule_settings), get_protocol(room), room.article.text)
    state = RoomState(room.pk, rules, room.kind, scenario=room.assigned_scenario)
    for event in load_events_after(room.pk, 0):
        state.apply(event)
    return state
