"""Runs one job in a worker."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from django.db import DatabaseError, InterfaceError, connection
from django.db.models import F
from django.utils import timezone, translation
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _

from duologue.database import is_disk_full_error
from duologue.errors import BadInput
from duologue.jobs.models import Job
from duologue.jobs.services import finish_job
from duologue.tracker import BULK_RESERVED_BYTES, Tracker

_PROGRESS_INTERVAL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class JobStopped(Exception):
    """The job was cancelled or reassigned to another worker."""


class JobTracker(Tracker):
    reserved_bytes = BULK_RESERVED_BYTES

    def __init__(self, job: Job) -> None:
        self.current_attempt = Job.objects.filter(pk=job.pk, attempt=job.attempt, state=Job.State.RUNNING)
        self._uncancelled_attempt = self.current_attempt.filter(cancel_requested=False)
        self.progress: dict[str, Any] = {}
        self._is_stopped = False

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        if self._is_stopped:
            raise JobStopped
        self.progress = {"stage": stage, "done": done, "total": total}

    def check_can_write(self) -> None:
        # An update locks the row, so the job cannot be reassigned before this transaction ends.
        if not self._uncancelled_attempt.update(heartbeat_at=timezone.now()):
            raise JobStopped

    def send_heartbeat(self) -> None:
        self._is_stopped = not self._uncancelled_attempt.update(heartbeat_at=timezone.now(), **self.progress)


@contextmanager
def run_heartbeat(send_heartbeat: Callable[[], None], interval_seconds: float) -> Iterator[None]:
    """Call `send_heartbeat` every `interval_seconds` from a background thread until the block exits."""
    stop_event = threading.Event()

    def run_loop() -> None:
        while True:
            try:
                send_heartbeat()
            except (DatabaseError, InterfaceError, OSError) as error:
                logger.warning("A heartbeat failed: %r", error)
                connection.close()
            if stop_event.wait(interval_seconds):
                connection.close()
                return

    threading.Thread(target=run_loop, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def get_worker_name() -> str:
    return f"{socket.gethostname()}.{os.getpid()}"


def filter_installed_packages(packages: Iterable[str]) -> list[str]:
    return [name for name in packages if find_spec(name)]


def run_job(job_id: int) -> None:
    job = Job.objects.filter(pk=job_id, state=Job.State.QUEUED).first()
    if job is None or filter_installed_packages(job.packages) != job.packages:
        return  # a queued job is resent when a worker with its packages is idle
    claimed_count = Job.objects.filter(pk=job_id, state=job.state, attempt=job.attempt).update(
        state=Job.State.RUNNING, attempt=F("attempt") + 1, worker=get_worker_name(), heartbeat_at=timezone.now()
    )
    if not claimed_count:
        return  # a duplicate message
    job.attempt += 1
    tracker = JobTracker(job)
    with translation.override(job.language), run_heartbeat(tracker.send_heartbeat, _PROGRESS_INTERVAL_SECONDS):
        outcome = _execute_job(job, tracker)
    if outcome:
        finish_job(job, tracker.current_attempt, **outcome)
        logger.info("job", extra={"job": job.pk, "kind": job.kind, "attempt": job.attempt, "state": outcome["state"]})


def _execute_job(job: Job, tracker: Tracker) -> dict[str, Any] | None:
    """Run `job` and return the fields to update.

    Return None if the database connection was lost: the job's heartbeat then expires and it is requeued.
    """
    try:
        return {"state": Job.State.DONE, "result": import_string(job.definition.function)(job, tracker)}
    except JobStopped:
        return {"state": Job.State.CANCELLED}
    except BadInput as error:
        return {"state": Job.State.FAILED, "error": str(error)}
    except Exception as error:
        if isinstance(error, DatabaseError | InterfaceError) and not (connection.connection and connection.is_usable()):
            logger.warning("Job %s lost its database connection: %r", job.pk, error)
            connection.close()
            return None
        if is_disk_full_error(error):
            return {"state": Job.State.FAILED, "error": _("The disk is full.")}
        logger.exception("Job %s failed.", job.pk)
        cause = f"{type(error).__name__}: {error}"
        return {"state": Job.State.FAILED, "error": _("Something went wrong: %(cause)s") % {"cause": cause}}
