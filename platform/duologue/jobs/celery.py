"""The Celery app. Its only task takes a job id; the job's row holds everything else."""

from celery import Celery
from django.conf import settings

from duologue.database import get_installation_id

app = Celery("duologue")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # or ASGI threads would reach an unconfigured app


def get_broker_queue(queue: str) -> str:
    """Two installations that share one Redis must not take each other's jobs."""
    return queue if settings.BROKER_FILE else f"{queue}-{get_installation_id()}"


@app.task(name="duologue.run")
def run(job_id: int) -> None:
    from duologue.jobs.runner import run_job

    run_job(job_id)
