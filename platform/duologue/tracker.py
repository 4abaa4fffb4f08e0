import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from django.db import connection, transaction

from duologue.database import check_free_space

# SQLite allows one writer. During its first 0.1 s, a blocked writer retries at intervals of at most this length.
_WRITE_PAUSE_SECONDS = 0.025
BULK_RESERVED_BYTES = 100_000_000  # for rooms and pages, which go on when bulk work has stopped
_TRANSACTION_SECONDS = 0.05


class Tracker:
    """The interface through which long-running work reports progress and writes batches. This base reports nothing."""

    reserved_bytes = 0  # of the disk, which its transactions must leave free
    _last_commit_time = 0.0

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        """`stage` is an English message marked with gettext_noop. total=0 means that the total is unknown."""

    def check_can_write(self) -> None:
        """Raise if the work has been cancelled or reassigned to another worker."""

    @contextmanager
    def write_transaction(self) -> Iterator[None]:
        """Open a short transaction. On SQLite, pause after the previous one so that rooms can take the write lock."""
        if connection.vendor == "sqlite":
            time.sleep(max(0.0, self._last_commit_time + _WRITE_PAUSE_SECONDS - time.monotonic()))
        check_free_space(self.reserved_bytes)
        with transaction.atomic():
            self.check_can_write()
            yield
        self._last_commit_time = time.monotonic()

    def map_in_transactions[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Call `function` on each of `items`, with as many calls in one short transaction as its time allows."""
        results: list[R] = []
        while len(results) < len(items):
            with self.write_transaction():
                deadline = time.monotonic() + _TRANSACTION_SECONDS
                results.append(function(items[len(results)]))
                while len(results) < len(items) and time.monotonic() < deadline:
                    results.append(function(items[len(results)]))
        return results
