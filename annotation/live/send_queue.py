"""A socket's outgoing frames. Adding one never waits, so a client that stops reading delays nobody else."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

SEND_TIMEOUT_SECONDS = 20

_MAX_ENTRIES = 256


class SendQueue:
    """Calls `on_failure` and drops its frames if the client falls too far behind. The client then resumes by replay."""

    def __init__(self, send: Callable[[dict[str, Any]], Awaitable[None]], on_failure: Callable[[], None]) -> None:
        self._send = send
        self._on_failure = on_failure
        self._entries: deque[Iterable[str]] = deque()
        self._writer: asyncio.Task[None] | None = None

    def put(self, frames: Iterable[str]) -> None:
        """`frames` is read as it is sent, so a generator of any length takes one entry."""
        self._entries.append(frames)
        if len(self._entries) > _MAX_ENTRIES:
            self._fail()
        elif self._writer is None or self._writer.done():
            # An eager task ends at once unless the transport's buffer is full.
            self._writer = asyncio.Task(self._write_entries(), loop=asyncio.get_running_loop(), eager_start=True)

    async def flush(self) -> None:
        if self._writer and not self._writer.done():
            await asyncio.wait([self._writer])

    def discard(self) -> None:
        self._entries.clear()
        if self._writer:
            self._writer.cancel()

    async def _write_entries(self) -> None:
        try:
            while self._entries:
                for text in self._entries.popleft():
                    async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                        await self._send({"type": "websocket.send", "text": text})
        except OSError, RuntimeError:  # TimeoutError is an OSError
            self._fail()

    def _fail(self) -> None:
        self.discard()
        self._on_failure()
