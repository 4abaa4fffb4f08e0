"""Group commit: events that arrive during one commit are written together in the next, across rooms."""

import asyncio
import time

from annotation.rooms.log import append_events
from annotation.rooms.state import PHASE_BY_EVENT_KIND, Event
from duologue.bus import start_background_task
from duologue.database import DatabaseThread, call_with_write_priority

_FAILURE_TTL_SECONDS = 10


class Committer:
    def __init__(self) -> None:
        self._batch_thread = DatabaseThread("events")
        self._phase_thread = DatabaseThread("phases", thread_count=4)
        self._pending: list[tuple[Event, asyncio.Future[bool]]] = []
        self._is_flushing = False
        self._failed_at: float | None = None

    @property
    def is_failing(self) -> bool:
        """Whether the latest commit failed. Browsers resend every few seconds, so an older failure says nothing."""
        return self._failed_at is not None and time.monotonic() - self._failed_at < _FAILURE_TTL_SECONDS

    async def commit(self, event: Event) -> bool:
        """Returns False if another writer has already used `event.number`."""
        if event.kind in PHASE_BY_EVENT_KIND:  # not batched: it is slower, and its failure must not affect other rooms
            return bool(await self._phase_thread.run(append_events, [event]))
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._pending.append((event, future))
        if not self._is_flushing:
            self._is_flushing = True
            start_background_task(self._flush_pending())
        return await future

    async def _flush_pending(self) -> None:
        try:
            while self._pending:
                batch, self._pending = self._pending, []
                events = [event for event, _future in batch]
                try:
                    stored_room_ids = await self._batch_thread.run(call_with_write_priority, append_events, events)
                except Exception as error:
                    self._failed_at = time.monotonic()
                    for _event, future in batch:
                        if not future.done():
                            future.set_exception(error)
                else:
                    self._failed_at = None
                    for event, future in batch:
                        if not future.done():
                            future.set_result(event.room_id in stored_room_ids)
        finally:
            self._is_flushing = False


committer = Committer()
