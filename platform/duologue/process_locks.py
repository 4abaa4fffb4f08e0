"""Named locks between all processes that use the database. A lock ends with its process, even if that is killed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from pathlib import Path

from django.db import connection
from filelock import FileLock, Timeout

from duologue.errors import BadInput


@contextmanager
def hold_process_lock(name: str, *, busy_message: str = "") -> Iterator[None]:
    """Wait for the lock `name`. With `busy_message`, raise BadInput instead of waiting."""
    digest = sha256(name.encode()).digest()[:8]
    with ExitStack() as stack:
        acquire = _acquire_file_lock if connection.vendor == "sqlite" else _acquire_advisory_lock
        if not acquire(stack, digest, waits=not busy_message):
            raise BadInput(busy_message)
        yield


def _acquire_file_lock(stack: ExitStack, digest: bytes, *, waits: bool) -> bool:
    path = Path(connection.settings_dict["NAME"]).parent / "locks" / digest.hex()
    try:
        stack.enter_context(FileLock(path, timeout=-1 if waits else 0))
    except Timeout:
        return False
    return True


def _acquire_advisory_lock(stack: ExitStack, digest: bytes, *, waits: bool) -> bool:
    """Uses a transaction on a connection of its own: behind pgbouncer, a session's lock would outlive the process."""
    cursor = stack.enter_context(closing(connection.copy())).cursor()
    cursor.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
    function = "pg_advisory_xact_lock" if waits else "pg_try_advisory_xact_lock"
    cursor.execute(f"SELECT {function}(%s)", [int.from_bytes(digest, signed=True)])
    return waits or cursor.fetchone()[0]
