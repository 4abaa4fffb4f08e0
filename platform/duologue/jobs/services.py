"""Enqueues and cancels jobs, and requeues those whose message or worker was lost."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import BinaryField, F, Prefetch, QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from duologue.accounts.access import Access
from duologue.accounts.models import Project, User
from duologue.jobs.kinds import JOB_KINDS, JobKind
from duologue.jobs.models import HEARTBEAT_TIMEOUT, MAX_ATTEMPTS, Job, Worker
from duologue.jobs.webhooks import queue_webhook_events

logger = logging.getLogger(__name__)


def enqueue_job(
    kind: JobKind, *, project: Project, user: User | None, packages: Sequence[str] = (), **parameters: Any
) -> Job:
    job = Job.objects.create(
        project=project,
        kind=kind.name,
        created_by=user,
        language=translation.get_language() or settings.LANGUAGE_CODE,
        parameters=parameters,
        packages=list(packages),
    )
    transaction.on_commit(partial(_send_to_broker, job))
    return job


def get_visible_jobs(access: Access) -> QuerySet[Job]:
    """A team lead sees the jobs that were started for their team."""
    jobs = Job.objects.filter(project=access.project)
    return jobs if access.can_manage else jobs.filter(parameters__team_id=access.team_id)


def _prefetch_subject(name: str) -> Prefetch[Any]:
    """Without its binary fields, which no title needs: a run's can have megabytes."""
    model: Any = Job._meta.get_field(name).related_model
    binary_names = [field.name for field in model._meta.fields if isinstance(field, BinaryField)]
    return Prefetch(name, model.objects.defer(*binary_names))


def get_listed_jobs(project: Project) -> QuerySet[Job]:
    jobs = project.jobs.filter(kind__in=[name for name, kind in JOB_KINDS.items() if kind.is_listed])
    subjects = [_prefetch_subject(kind.subject) for kind in JOB_KINDS.values() if kind.subject]
    return jobs.defer("parameters", "result").prefetch_related(*subjects).order_by("-id")


@transaction.atomic
def finish_job(job: Job, rows: QuerySet[Job], **fields: Any) -> None:
    """Gives `rows`, which hold `job` unless it has changed meanwhile, their final `state`."""
    if rows.update(finished_at=timezone.now(), **fields) and job.definition.is_listed:
        payload = {"job": job.pk, "kind": job.kind, "state": fields["state"]}
        queue_webhook_events(job.project_id, "job.finished", [payload])


def request_job_cancellation(job: Job) -> None:
    job_row = Job.objects.filter(pk=job.pk)
    finish_job(job, job_row.filter(state=Job.State.QUEUED), state=Job.State.CANCELLED)
    job_row.filter(state=Job.State.RUNNING).update(cancel_requested=True)


def retry_job(job: Job) -> None:
    requeued_count = Job.objects.filter(pk=job.pk, state__in=[Job.State.FAILED, Job.State.CANCELLED]).update(
        state=Job.State.QUEUED,
        last_attempt=F("attempt") + MAX_ATTEMPTS,
        cancel_requested=False,
        stage="",
        error="",
        finished_at=None,
        heartbeat_at=timezone.now(),
    )
    if requeued_count:
        transaction.on_commit(partial(_send_to_broker, job))


def reset_attempt_limit(job: Job) -> None:
    """Allow `job` MAX_ATTEMPTS attempts, counting from the current one. Call after it has saved its progress."""
    Job.objects.filter(pk=job.pk).update(last_attempt=job.attempt - 1 + MAX_ATTEMPTS)


def requeue_stale_jobs() -> None:
    now = timezone.now()
    idle_workers = list(Worker.filter_alive().filter(is_busy=False))  # type: ignore[misc]
    stale_jobs = Job.objects.filter(state__in=Job.ACTIVE, heartbeat_at__lt=now - HEARTBEAT_TIMEOUT)
    for job in stale_jobs.order_by("id"):
        has_idle_worker = any(
            worker.queue == job.definition.queue and not worker.get_missing_packages(job) for worker in idle_workers
        )
        if job.state == Job.State.QUEUED and not has_idle_worker:
            continue  # it may stay queued for days, and resending would accumulate duplicate messages
        unchanged_row = stale_jobs.filter(pk=job.pk, state=job.state, attempt=job.attempt)
        if job.cancel_requested:
            finish_job(job, unchanged_row, state=Job.State.CANCELLED)
        elif job.attempt >= job.last_attempt:
            with translation.override(job.language):
                error = _("The worker stopped each time it ran this job. It may be short of memory.")
            finish_job(job, unchanged_row, state=Job.State.FAILED, error=error)
        elif unchanged_row.update(state=Job.State.QUEUED, heartbeat_at=now):
            _send_to_broker(job)


def prune_workers_and_messages() -> None:
    Worker.objects.filter(heartbeat_at__lt=timezone.now() - timedelta(days=1)).delete()
    if settings.BROKER_FILE and settings.BROKER_FILE.exists():
        # kombu's SQLAlchemy transport only hides a delivered message.
        with closing(sqlite3.connect(settings.BROKER_FILE, timeout=30)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")


def _send_to_broker(job: Job) -> None:
    from duologue.jobs.celery import get_broker_queue, run

    try:
        run.apply_async([job.pk], queue=get_broker_queue(job.definition.queue), retry=False)
    except Exception as error:
        logger.warning("Job %s did not reach the broker and will be sent again: %r", job.pk, error)
