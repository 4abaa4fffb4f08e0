"""Fast paths that work on both databases."""

import asyncio
import errno
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import django
import orjson
from django.db import DatabaseError, InterfaceError, OperationalError, connection, models, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from duologue.processes import map_in_processes

MIN_PARALLEL_ROWS = 15_000  # a process needs over a second to start Django

_PARAMETERS_PER_STATEMENT = 30_000  # SQLite's limit is 32,766
_TRUNCATE_TIMEOUT_SECONDS = 0.2


@cache
def _build_insert_prefix(model: type[models.Model], columns: tuple[str, ...]) -> str:
    quote = connection.ops.quote_name
    return f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, columns))}) VALUES "


def insert_rows(
    model: type[models.Model],
    columns: tuple[str, ...],
    rows: Sequence[Sequence[Any]],
    *,
    returning: str = "",
    skip_conflicts: bool = False,
) -> list[tuple[Any, ...]]:
    """Insert `rows` of database-ready values, without the cost of model instances.

    With `skip_conflicts`, rows that would violate a unique constraint are omitted, from the result too.
    """
    row_placeholders = f"({', '.join(['%s'] * len(columns))})"
    suffix = " ON CONFLICT DO NOTHING" * skip_conflicts + (f" RETURNING {returning}" if returning else "")
    chunk_size = _PARAMETERS_PER_STATEMENT // len(columns)
    returned_rows: list[tuple[Any, ...]] = []
    with connection.cursor() as cursor:
        for chunk in batched(rows, chunk_size):
            statement = _build_insert_prefix(model, columns) + ",".join([row_placeholders] * len(chunk)) + suffix
            cursor.execute(statement, [value for row in chunk for value in row])
            if returning:
                returned_rows += cursor.fetchall()
    return returned_rows


def update_rows(model: type[models.Model], columns: tuple[str, ...], rows: Sequence[Sequence[Any]]) -> None:
    """Update by id. Each of `rows` holds the new values of `columns`, followed by the id."""
    quote = connection.ops.quote_name
    assignments = ", ".join(f"{quote(column)} = %s" for column in columns)
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s", rows)


class CompactJsonEncoder(json.JSONEncoder):
    """For a JSONField with long Chinese texts: half the bytes of the default's escapes, in a tenth of the time."""

    def encode(self, value: Any) -> str:
        return orjson.dumps(value).decode()


class InArray(models.Lookup):
    """A filter like `column__in`, for more integers than a statement's parameter limit allows.

    It is a lookup because Django compares a boolean function with TRUE, and SQLite then uses no index for it.
    """

    prepare_rhs = False

    def __init__(self, column: str, values: Sequence[int]) -> None:
        super().__init__(models.F(column), orjson.dumps(values).decode())

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} = ANY(%s::bigint[])", (*parameters, f"{{{self.rhs[1:-1]}}}")

    def as_sqlite(self, compiler: Any, connection: Any) -> Any:
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} IN (SELECT value FROM json_each(%s))", (*parameters, self.rhs)


@contextmanager
def disable_sequential_scans() -> Iterator[None]:
    """Disable sequential scans in the block.

    Once updates have bloated an index, PostgreSQL scans the table instead, which takes 1.5 times as long.
    """
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        yield


def get_database_timestamp() -> Any:
    return connection.ops.adapt_datetimefield_value(timezone.now())


def call_with_write_priority[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`, which is one statement. On SQLite, poll for the write lock every few milliseconds.

    SQLite's own polling slows down to 100 ms, and would then miss the pauses between a bulk writer's transactions.
    """
    if connection.vendor != "sqlite":
        return function(*arguments)
    connection.ensure_connection()
    connection.connection.execute("PRAGMA busy_timeout = 3")
    connection.connection.execute("PRAGMA wal_autocheckpoint = 32000")  # `checkpoint_wal` normally comes first
    deadline = time.monotonic() + connection.settings_dict["OPTIONS"]["timeout"]
    while True:
        try:
            return function(*arguments)
        except OperationalError as error:
            is_busy = getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if not is_busy or time.monotonic() > deadline:
                raise


def checkpoint_wal() -> None:
    """Copy SQLite's log into the database, which takes 100 ms that would otherwise delay some commit."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")


def truncate_wal() -> None:
    """Empty SQLite's log, which holds deleted values. During a long read it gives up, since waiting blocks writers."""
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=_TRUNCATE_TIMEOUT_SECONDS)) as database:
            for mode in ("PASSIVE", "TRUNCATE"):  # the first does the copying, and blocks no writer
                database.execute(f"PRAGMA wal_checkpoint({mode})")


def is_disk_full_error(error: BaseException) -> bool:
    """Whether `error` comes from a full disk or quota, under a file or under either database."""
    cause = error.__cause__ if isinstance(error, DatabaseError) else error
    return (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(cause, "pgcode", None) == "53100"
    )


def check_free_space(reserved_bytes: int) -> None:
    """Raise ENOSPC if SQLite's disk has under `reserved_bytes` free, or under 5% if the disk is small."""
    if connection.vendor == "sqlite":
        directory = Path(connection.settings_dict["NAME"]).parent
        usage = shutil.disk_usage(directory)
        if usage.free < min(reserved_bytes, usage.total // 20):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(directory))


@cache
def get_installation_id() -> str:
    """An id that differs between databases, whatever their names and addresses: the time of the first migration."""
    created_at = MigrationRecorder.Migration.objects.earliest("id").applied
    return f"{int(created_at.timestamp() * 1e6):x}"


def map_in_database_processes[T, R](function: Callable[[T], R], batches: Iterable[T], row_count: int) -> Generator[R]:
    """Like `map`, for a `function` that reads committed rows. `row_count` is the total of all `batches`."""
    if row_count < MIN_PARALLEL_ROWS:
        yield from map(function, batches)
    else:
        yield from map_in_processes(function, batches, is_parallel=True, set_up=django.setup)


class DatabaseThread:
    """Threads with persistent connections, for async code that queries too often to reconnect each time."""

    def __init__(self, name: str, thread_count: int = 1) -> None:
        self._executor = ThreadPoolExecutor(thread_count, name)

    async def run[T](self, function: Callable[..., T], *arguments: Any) -> T:
        def call_function() -> T:
            try:
                return function(*arguments)
            except DatabaseError, InterfaceError:
                connection.close()  # the next call reconnects
                raise

        return await asyncio.get_running_loop().run_in_executor(self._executor, call_function)
