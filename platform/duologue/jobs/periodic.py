"""Periodic tasks. Deadlines are stored in columns; each web process runs idempotent functions on expired rows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from duologue.database import DatabaseThread

_POLL_BATCH_SIZE = 200

logger = logging.getLogger(__name__)


async def repeat_forever(step: Callable[[], Awaitable[Any]], interval_seconds: float) -> None:
    """Await `step` forever, `interval_seconds` apart. An exception, as in a database restart, fails one iteration."""
    while True:
        try:
            await step()
        except Exception:
            logger.exception("A background step failed and will run again.")
        await asyncio.sleep(interval_seconds)


async def poll_in_batches[T](
    get_items: Callable[[], Iterable[T]], poll: Callable[[Sequence[T]], Awaitable[None]], period_seconds: float
) -> None:
    """Poll each item about once in `period_seconds`. The batches are spread out, since a burst would delay messages."""

    async def poll_all() -> None:
        batches = list(batched(get_items(), _POLL_BATCH_SIZE))
        for index, batch in enumerate(batches):
            if index:
                await asyncio.sleep(period_seconds / len(batches))
            await poll(batch)
        await asyncio.sleep(period_seconds / max(len(batches), 1))

    await repeat_forever(poll_all, 0.1)


async def run_periodically(*schedule: tuple[Callable[[], Any], float]) -> None:
    """Call each `(function, interval_seconds)` of `schedule`. They share a thread, so one that blocks delays all."""
    thread = DatabaseThread("sweeps")
    await asyncio.gather(*(repeat_forever(partial(thread.run, function), interval) for function, interval in schedule))
