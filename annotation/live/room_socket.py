import logging

from django.db import DatabaseError, InterfaceError

from annotation.live.room import LiveRoom, live_rooms, log_loader
from annotation.live.sockets import ProjectSocket, database_reader
from annotation.models import Room
from annotation.rooms.commands import Command, CommandRefused
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.queries import get_room_speaker, get_visible_rooms
from annotation.rooms.state import RoomState
from duologue.bus import bus
from duologue.text.grounding import preload_article

logger = logging.getLogger(__name__)


def _preload_state(room: Room) -> RoomState:
    """Also fills the state's caches, off the event loop."""
    state = load_room_state(room)
    state.rules.mention_terms  # noqa: B018
    state.get_status()
    preload_article(state.article_text)
    return state


class RoomSocket(ProjectSocket):
    speaker = ""

    async def authorize(self) -> bool:
        room = await database_reader.run(self._find_room)
        if room is None:
            return False
        if room.pk not in live_rooms:
            live_room = LiveRoom(await log_loader.run(_preload_state, room))
            live_rooms.setdefault(room.pk, live_room)
        self.room = live_rooms[room.pk]
        self.room.reference_count += 1
        return True

    def _find_room(self) -> Room | None:
        room_id = self.scope["url_route"]["kwargs"]["room_id"]
        room = get_visible_rooms(self.access).filter(pk=room_id).select_related("article").first()
        self.speaker = get_room_speaker(room, self.access) if room else ""
        self.permission = "can_annotate" if self.speaker else "can_manage"
        self.seat = (room_id, self.access.user.pk) if self.speaker else None
        return room

    async def on_open(self) -> None:
        after = self.query.get("after", "")
        await self.room.join(self, int(after[:9]) if after.isascii() and after.isdigit() else 0)

    def on_close(self) -> None:
        self.room.leave(self)
        self.room.reference_count -= 1
        if not self.room.reference_count:
            del live_rooms[self.room.state.room_id]

    async def handle_command(self, command: Command) -> None:
        if command["type"] == "ping":
            self.send_frame({"type": "pong", "number": self.room.state.number})
        elif command["type"] == "citations":
            self._send_citations(command.get("number"))
        elif not self.speaker:
            raise CommandRefused("watching")
        elif command["type"] == "typing":
            bus.publish("typing", self.room.state.room_id, self.speaker)
        else:
            await self._submit_command(command)

    def _send_citations(self, number: object) -> None:
        index = self.room.state.find_utterance_index(number)
        if self.speaker and not self.room.state.rules.protocol.get_speaker(self.speaker).sees_article:
            raise CommandRefused("malformed")
        if index is None:
            raise CommandRefused("out_of_date")
        self.send_frame({"type": "citations", **self.room.state.get_citations(index)})

    async def _submit_command(self, command: Command) -> None:
        try:
            event = await self.room.submit(self.speaker, command)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Room %s could not reach the database: %r", self.room.state.room_id, error)
            raise CommandRefused("try_again") from error
        if event is None:
            self.send_frame({"type": "stored", "id": command["id"]})
        elif command["type"] == "say":
            self.rate_limit_tokens += 1  # refund the token: turn-taking already limits the rate of utterances
