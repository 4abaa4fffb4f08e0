"""Notifications between web processes, over the channel layer.

A notification only identifies what changed, and may be lost: every listener also polls the database.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from channels.layers import get_channel_layer

from duologue.jobs.periodic import repeat_forever

_SEND_TIMEOUT_SECONDS = 5
_MIN_SEND_INTERVAL_SECONDS = 0.005  # under load, notifications share a message
_REJOIN_SECONDS = 600  # group membership in a channel layer expires after a day

logger = logging.getLogger(__name__)

_background_tasks: set[asyncio.Task[None]] = set()


def start_background_task(coroutine: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(coroutine)
    _background_tasks.add(task)
    task.add_done_callback(_background_tasks.discard)


class Bus:
    def __init__(self) -> None:
        self._origin = uuid.uuid4().hex
        self._group_name = ""
        self._listeners: dict[str, Callable[..., None]] = {}
        self._outgoing: list[tuple[Any, ...]] = []
        self._has_outgoing = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def subscribe(self, subject: str, listener: Callable[..., None]) -> None:
        self._listeners[subject] = listener

    def publish_to_others(self, *notification: Any) -> None:
        """Send to the other processes. Call from the event loop. Queued notifications are sent as one message."""
        self._outgoing.append(notification)
        self._has_outgoing.set()

    def publish(self, *notification: Any) -> None:
        """Send to all processes, including this one. Thread-safe. Does nothing outside a web process."""
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.publish_to_others, *notification)
            self._loop.call_soon_threadsafe(self._dispatch, *notification)

    async def run(self, group_name: str) -> None:
        self._group_name = group_name
        self._loop = asyncio.get_running_loop()
        await asyncio.gather(
            repeat_forever(self._send_outgoing, _MIN_SEND_INTERVAL_SECONDS), repeat_forever(self._receive_messages, 1)
        )

    def _dispatch(self, subject: str, *arguments: Any) -> None:
        if listener := self._listeners.get(subject):
            listener(*arguments)

    async def _send_outgoing(self) -> None:
        await self._has_outgoing.wait()
        self._has_outgoing.clear()
        notifications, self._outgoing = self._outgoing, []
        try:
            async with asyncio.timeout(_SEND_TIMEOUT_SECONDS):
                await get_channel_layer().group_send(
                    self._group_name, {"origin": self._origin, "notices": notifications}
                )
        except Exception as error:
            logger.warning("Sending notifications to the channel layer failed: %r", error)
            await asyncio.sleep(1)

    async def _receive_messages(self) -> None:
        layer = get_channel_layer()
        try:
            channel = await layer.new_channel()
            await layer.group_add(self._group_name, channel)
        except Exception as error:
            logger.warning("Subscribing to the channel layer failed: %r", error)
            return
        rejoin_task = asyncio.create_task(
            repeat_forever(lambda: layer.group_add(self._group_name, channel), _REJOIN_SECONDS)
        )
        try:
            while True:
                message = await layer.receive(channel)
                if message["origin"] != self._origin:
                    for notification in message["notices"]:
                        self._dispatch(*notification)
        finally:
            rejoin_task.cancel()


bus = Bus()
