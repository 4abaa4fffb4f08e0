import sqlite3
from contextlib import closing

import pytest
from django.conf import settings
from django.utils import timezone

from corpus import jobs
from duologue.jobs.models import HEARTBEAT_TIMEOUT, Job
from duologue.jobs.runner import JobStopped, JobTracker, run_job
from duologue.jobs.services import enqueue_job, prune_workers_and_messages, request_job_cancellation, requeue_stale_jobs
from tests.support.data import MARATHON, encode_json_lines, generate_news_text
from tests.support.servers import wait_until
from tests.support.site import create_upload

pytestmark = pytest.mark.django_db(transaction=True)


def enqueue_import_job(project, rows=(MARATHON,)):
    uploaded_file = create_upload(project, "news.jsonl", encode_json_lines(rows))
    return enqueue_job(jobs.IMPORT_ARTICLES, project=project, user=None, upload_id=uploaded_file.pk, options={})


def refresh_job(job):
    job.refresh_from_db()
    return job


def expire_job_heartbeats(**changes):
    Job.objects.update(heartbeat_at=timezone.now() - 2 * HEARTBEAT_TIMEOUT, **changes)


def test_a_duplicate_message_does_not_rerun_the_job(project):
    job = enqueue_import_job(project)
    run_job(job.pk)
    run_job(job.pk)
    assert (refresh_job(job).state, job.attempt, job.result["accepted"]) == ("done", 1, 1)


def test_a_failure_shows_its_cause_and_a_cancelled_job_does_not_run(project):
    failing = enqueue_import_job(project, [{"nothing": "here"}])
    cancelled = enqueue_import_job(project)
    request_job_cancellation(cancelled)
    for job in (failing, cancelled):
        run_job(job.pk)
    assert refresh_job(failing).state == "failed" and "No column is known to hold the text" in failing.error
    assert refresh_job(cancelled).state == "cancelled" and not project.articles.exists()


@pytest.mark.parametrize("change", [{"attempt": 2}, {"cancel_requested": True}, {"state": "queued"}])
def test_a_worker_that_lost_its_job_cannot_write(project, change):
    job = enqueue_import_job(project)
    Job.objects.update(state="running", attempt=1)
    tracker = JobTracker(refresh_job(job))
    Job.objects.update(**change)
    with pytest.raises(JobStopped), tracker.write_transaction():
        pass


def test_only_a_heartbeat_timeout_requeues_a_job_and_attempts_are_limited(project):
    job = enqueue_import_job(project)
    Job.objects.update(state="running", attempt=1, created_at=timezone.now() - 1000 * HEARTBEAT_TIMEOUT)
    requeue_stale_jobs()
    assert refresh_job(job).state == "running"
    expire_job_heartbeats()
    requeue_stale_jobs()
    assert refresh_job(job).state == "queued"
    expire_job_heartbeats(state="running", attempt=3)
    requeue_stale_jobs()
    assert refresh_job(job).state == "failed" and "stopped each time" in job.error


@pytest.mark.slow
def test_the_job_of_a_killed_worker_is_finished_by_another_worker(live, project):
    job = enqueue_import_job(
        project, [{"label": "体育", "text": generate_news_text("体育", seed, 220)} for seed in range(6000)]
    )
    assert job.lacks_worker()
    live.serve("--no-workers")
    expire_job_heartbeats()  # as if its message had been lost
    worker = live.start("worker", "--queue", "default")
    wait_until(project.articles.exists)
    worker.kill()
    worker.wait()
    assert refresh_job(job).state == "running"
    expire_job_heartbeats()
    live.start("worker")
    wait_until(lambda: not refresh_job(job).is_active, 60)
    assert (job.state, job.attempt, project.articles.filter(status="accepted").count()) == ("done", 2, 6000)
    if settings.BROKER_FILE:
        prune_workers_and_messages()
        with closing(sqlite3.connect(settings.BROKER_FILE)) as broker:
            assert broker.execute("SELECT count(*) FROM kombu_message WHERE NOT visible").fetchone() == (0,)
