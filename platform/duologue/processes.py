"""Child processes that exit with their parent, even if the parent is killed."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

_TIED_TO_PARENT_VARIABLE = "DUOLOGUE_TIED_TO_PARENT"
_MAX_POOL_SIZE = 4


def start_child(
    module: str, *arguments: str, environment_defaults: Mapping[str, str] | None = None, **options: Any
) -> subprocess.Popen[Any]:
    # -P: a directory named `corpus` in the working directory must not shadow the package.
    command = [sys.executable, "-P", "-m", module, *arguments]
    environment = {**(environment_defaults or {}), **os.environ, _TIED_TO_PARENT_VARIABLE: "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, **options)


def exit_with_parent() -> None:
    """In a process from `start_child`: exit when the parent's end of standard input closes."""

    def wait_and_exit() -> None:
        os.read(0, 1)
        os._exit(1)

    if os.environ.pop(_TIED_TO_PARENT_VARIABLE, None):
        threading.Thread(target=wait_and_exit, daemon=True).start()


def _initialize_pool_worker(set_up: Callable[[], None] | None) -> None:
    def wait_and_exit() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=wait_and_exit, daemon=True).start()
    if set_up:
        set_up()
    gc.freeze()
    gc.set_threshold(20_000)  # bulk work makes millions of objects


def create_process_pool(size: int, set_up: Callable[[], None] | None = None) -> Executor:
    """Create a pool of `size` spawned processes. A fork would copy locks that the parent's other threads hold."""
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _initialize_pool_worker, (set_up,))


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], *, is_parallel: bool, set_up: Callable[[], None] | None = None
) -> Generator[R]:
    """Like `map`, reading only a few items ahead. Without `is_parallel` it uses one thread, which starts at once."""
    size = min(os.process_cpu_count() or 1, _MAX_POOL_SIZE)
    pending: deque[Future[R]] = deque()
    with create_process_pool(size, set_up) if is_parallel else ThreadPoolExecutor(1) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
