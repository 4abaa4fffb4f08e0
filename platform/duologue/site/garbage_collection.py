"""Shortens the garbage collector's pauses in a web process that has thousands of sockets.

Python's schedule counts allocations less deallocations. Sockets' timers and futures replace each other, so that count
stays low while the young generation grows to a pause of 100 ms, and a full collection takes a second.
"""

import asyncio
import gc
import time

from annotation.live.sockets import ProjectSocket

_MIN_SOCKET_COUNT = 500
_INTERVAL_SECONDS = 0.1
_FULL_INTERVAL_SECONDS = 300
_FULL_INTERVAL_SECONDS_PER_SOCKET = 0.5  # each socket adds 0.1 ms to a full collection


async def collect_garbage_periodically() -> None:
    """Collects often and freezes the survivors, so that only a rare full collection traverses them again."""
    frozen_since = None
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        socket_count = len(ProjectSocket.connected)
        full_interval = _FULL_INTERVAL_SECONDS + _FULL_INTERVAL_SECONDS_PER_SOCKET * socket_count
        if frozen_since and time.monotonic() - frozen_since > full_interval:
            frozen_since = None
            gc.unfreeze()
        elif socket_count >= _MIN_SOCKET_COUNT:
            frozen_since = frozen_since or time.monotonic()
        else:
            continue
        gc.collect()
        gc.freeze()
