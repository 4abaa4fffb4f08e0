"""The base socket: authorization on connect and periodically, and limits on frame size and rate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

import orjson
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.sessions.models import Session
from django.http.request import split_domain_port, validate_host
from django.utils import timezone

from annotation.live.send_queue import SendQueue
from annotation.models import Seat
from annotation.rooms.commands import Command, CommandRefused
from duologue.accounts.access import Access, get_access, recheck_permissions
from duologue.bus import bus, start_background_task
from duologue.database import DatabaseThread, InArray
from duologue.jobs.periodic import poll_in_batches

FORBIDDEN_CLOSE_CODE, TOO_MANY_SOCKETS_CLOSE_CODE, RATE_LIMIT_CLOSE_CODE = 4403, 4409, 4429
MAX_SOCKETS_PER_USER = 10  # in one web process
MAX_FRAME_CHARACTERS = 16_000

_MAX_BURST_FRAMES = 40
_FRAMES_PER_SECOND = 10
_RECHECK_SECONDS = 5
_TRY_AGAIN_CLOSE_CODE = 1013
_CLOSE_TIMEOUT_SECONDS = 2

database_reader = DatabaseThread("sockets")  # for quick reads only: messages from other processes wait for it

_access_thread = DatabaseThread("access")
_sockets_by_user: dict[int, list[ProjectSocket]] = defaultdict(list)


class ProjectSocket(AsyncWebsocketConsumer):
    connected: set[ProjectSocket] = set()

    access: Access
    permission = "can_annotate"
    seat: tuple[int, int] | None = None  # (room id, user id), for a speaker's socket

    async def authorize(self) -> bool:
        """Sets the socket up for `self.access`. Returns False to reject the connection."""
        raise NotImplementedError

    async def on_open(self) -> None:
        """Sends the initial frames, after the connection is accepted."""

    async def handle_command(self, command: Command) -> None:
        raise NotImplementedError

    def on_close(self) -> None:
        raise NotImplementedError

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Channels' own loop costs two tasks and a thread hop for each frame; neither is needed here.
        self.scope, self.base_send = scope, send
        self.query = {key: values[0] for key, values in parse_qs(scope["query_string"].decode("latin-1")).items()}
        self.is_open = False
        self.rate_limit_tokens = float(_MAX_BURST_FRAMES)
        self._refilled_at = time.monotonic()
        await receive()
        if not _is_allowed_origin(scope):
            await self.close()
            return
        user = scope["user"]
        self.session_key = scope["session"].session_key
        project_id = scope["url_route"]["kwargs"]["project_id"]
        access = await database_reader.run(get_access, project_id, user) if user.is_authenticated else None
        if access:
            self.access = access
        if not access or not await self.authorize():
            await self.accept()  # a close code reaches the client only on an accepted socket
            await self.close(FORBIDDEN_CLOSE_CODE)
            return
        self._send_queue = SendQueue(send, self.disconnect_with_code)
        self._close_code: int | None = None
        self._receive_task: asyncio.Task[Any] | None = None  # while it waits for a frame
        user_sockets = _sockets_by_user[user.pk]
        try:
            await self.accept()
            self.is_open = True
            self.connected.add(self)
            user_sockets.append(self)
            # The oldest is closed, since it may be a dead connection that the newest replaces.
            for socket in user_sockets[:-MAX_SOCKETS_PER_USER]:
                socket.disconnect_with_code(TOO_MANY_SOCKETS_CLOSE_CODE)
            await self.on_open()
            while self.is_open and (message := await self._wait_for_message(receive)):
                await self._receive_frame(message.get("text"))
        finally:
            self.is_open = False
            self.connected.discard(self)
            if self in user_sockets:
                user_sockets.remove(self)
            self.on_close()
            await self._finish_sending()

    async def _wait_for_message(self, receive: Any) -> dict[str, Any] | None:
        """Returns None once either side has closed the socket."""
        self._receive_task = task = asyncio.current_task()
        try:
            message = await receive()
        except asyncio.CancelledError:
            if self.is_open or not task or task.uncancel():
                raise
            return None
        finally:
            self._receive_task = None
        return message if message["type"] == "websocket.receive" else None

    async def _finish_sending(self) -> None:
        with suppress(OSError, RuntimeError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                if self._close_code:
                    await self._send_queue.flush()
                    await self.close(self._close_code)
        self._send_queue.discard()

    def send_frame(self, frame: dict[str, Any]) -> None:
        self.send_texts([orjson.dumps(frame).decode()])

    def send_texts(self, texts: Iterable[str]) -> None:
        if self.is_open:
            self._send_queue.put(texts)

    def disconnect_with_code(self, code: int = _TRY_AGAIN_CLOSE_CODE) -> None:
        """Closes the socket, after any command in progress."""
        if self.is_open:
            self.is_open = False
            self._close_code = code
            if self._receive_task:
                self._receive_task.cancel()

    async def _receive_frame(self, text: str | None) -> None:
        now = time.monotonic()
        refill = (now - self._refilled_at) * _FRAMES_PER_SECOND
        self.rate_limit_tokens = min(_MAX_BURST_FRAMES, self.rate_limit_tokens + refill) - 1
        self._refilled_at = now
        command: Command = {}
        try:
            if self.rate_limit_tokens < 0:
                raise CommandRefused("flooding")
            command = _parse_command(text)
            await self.handle_command(command)
        except CommandRefused as refusal:
            self.send_frame({"type": "refused", "id": command.get("id"), "code": refusal.code, **refusal.details})
            if refusal.code == "flooding":
                self.disconnect_with_code(RATE_LIMIT_CLOSE_CODE)


def _parse_command(text: str | None) -> Command:
    if text and len(text) > MAX_FRAME_CHARACTERS:
        raise CommandRefused("too_long")
    with suppress(orjson.JSONDecodeError):
        command = orjson.loads(text or "")
        if (
            isinstance(command, dict)
            and isinstance(command.get("type"), str)
            and isinstance(command.get("id", ""), str)
        ):
            return command
    raise CommandRefused("malformed")


def _is_allowed_origin(scope: Any) -> bool:
    """Requires a trusted or identical origin, port included: cookies are also sent to other ports of the host."""
    headers = dict(scope["headers"])
    origin, host = (headers.get(name, b"").decode("latin-1") for name in (b"origin", b"host"))
    is_allowed_host = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return origin in settings.CSRF_TRUSTED_ORIGINS or (is_allowed_host and origin.partition("://")[2] == host)


def _find_revoked_sockets(sockets: Sequence[ProjectSocket]) -> list[ProjectSocket]:
    sessions = Session.objects.filter(pk__in=[socket.session_key for socket in sockets], expire_date__gt=timezone.now())
    valid_session_keys = set(sessions.values_list("pk", flat=True))
    permitted = recheck_permissions([(socket.access, socket.permission) for socket in sockets])
    room_ids = [socket.seat[0] for socket in sockets if socket.seat]
    seats = {None, *Seat.objects.filter(InArray("room", room_ids)).order_by().values_list("room", "user")}
    return [
        socket
        for socket, is_permitted in zip(sockets, permitted, strict=True)
        if not (is_permitted and socket.session_key in valid_session_keys and socket.seat in seats)
    ]


async def _close_revoked_sockets(sockets: Sequence[ProjectSocket]) -> None:
    if sockets:
        for socket in await _access_thread.run(_find_revoked_sockets, sockets):
            socket.disconnect_with_code(FORBIDDEN_CLOSE_CODE)


def _recheck_user(user_id: int) -> None:
    start_background_task(_close_revoked_sockets(list(_sockets_by_user.get(user_id, ()))))


async def watch_access() -> None:
    bus.subscribe("access", _recheck_user)
    await poll_in_batches(lambda: ProjectSocket.connected, _close_revoked_sockets, _RECHECK_SECONDS)
