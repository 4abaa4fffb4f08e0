import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string
from django.utils import timezone, translation

from annotation.crowd.progress import stop_after_lost_partner
from annotation.guidelines import acknowledge_guidelines, render_guidelines
from annotation.live.sockets import ProjectSocket
from annotation.models import Participant
from annotation.pairing import queue
from annotation.pairing.lobby import build_lobby_contexts
from annotation.rooms.commands import Command, CommandRefused
from duologue.bus import bus
from duologue.database import DatabaseThread
from duologue.jobs.periodic import repeat_forever

_MAX_ROUND_INTERVAL_SECONDS = 1
_MIN_ROUND_INTERVAL_SECONDS = 0.2  # in a busy lobby, several commands share a round

_pairing_thread = DatabaseThread("pairing")
_sockets_by_project: dict[int, set[LobbySocket]] = defaultdict(set)
_lobby_changed = asyncio.Event()


def _quit_study(project_id: int, user_id: int) -> None:
    for participant in Participant.objects.filter(project=project_id, user=user_id):
        stop_after_lost_partner(participant)


class LobbySocket(ProjectSocket):
    """An open socket counts as presence: browsers throttle a hidden tab's timers, but not its socket."""

    last_view: dict[str, Any] | None = None

    async def authorize(self) -> bool:
        return self.access.can_annotate

    async def on_open(self) -> None:
        _sockets_by_project[self.access.project.pk].add(self)
        _lobby_changed.set()

    def on_close(self) -> None:
        _sockets_by_project[self.access.project.pk].discard(self)

    async def handle_command(self, command: Command) -> None:
        project_id, user_id = self.access.project.pk, self.access.user.pk
        room_id = command.get("room")
        match command["type"]:
            case "ping":
                self.send_frame({"type": "pong"})
                return
            case "start" if room_id is None or (type(room_id) is int and 0 < room_id < 2**63):
                await _pairing_thread.run(queue.join_queue, project_id, user_id, room_id)
            case "stop":
                await _pairing_thread.run(queue.leave_queue, project_id, user_id)
            case "quit":
                await _pairing_thread.run(_quit_study, project_id, user_id)
            case "ready":
                await _pairing_thread.run(queue.accept_offer, project_id, user_id)
            case "acknowledge" if type(version := command.get("version")) is int:
                acknowledge = partial(acknowledge_guidelines, project=self.access.project, user=self.access.user)
                await _pairing_thread.run(partial(acknowledge, version=version))
            case _:
                raise CommandRefused("malformed")
        bus.publish("lobby")

    def build_view_frame(self, view: dict[str, Any]) -> dict[str, Any] | None:
        if view == self.last_view:
            return None
        self.last_view = view
        if "go" in view:
            return {"type": "go", "url": view["go"]}
        language = self.query.get("language")
        with translation.override(language if language in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE):
            context = view.copy()
            if view["state"] == "guidelines":
                context["guidelines_text"] = render_guidelines(self.access.project)
            answer_by = view.get("answer_by")
            return {
                "type": "view",
                "state": view["state"],
                "html": render_to_string("annotation/_lobby.html", context),
                "seconds_left": answer_by and (answer_by - timezone.now()).total_seconds(),
            }


def _advance_lobby(project_id: int, sockets: list[LobbySocket]) -> list[dict[str, Any] | None]:
    connected_user_ids = {socket.access.user.pk for socket in sockets}
    queue.run_pairing_round(project_id, connected_user_ids)
    views = build_lobby_contexts(project_id, connected_user_ids)
    return [socket.build_view_frame(views[socket.access.user.pk]) for socket in sockets]


async def _run_pairing_round() -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(_lobby_changed.wait(), _MAX_ROUND_INTERVAL_SECONDS)
    _lobby_changed.clear()
    snapshot = [(project_id, list(sockets)) for project_id, sockets in _sockets_by_project.items() if sockets]
    for project_id, sockets in snapshot:
        frames = await _pairing_thread.run(_advance_lobby, project_id, sockets)
        for socket, frame in zip(sockets, frames, strict=True):
            if frame:
                socket.send_frame(frame)


async def watch_lobbies() -> None:
    bus.subscribe("lobby", _lobby_changed.set)
    await repeat_forever(_run_pairing_round, _MIN_ROUND_INTERVAL_SECONDS)
