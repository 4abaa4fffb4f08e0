import os
import warnings
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone

from duologue.jobs.celery import app, get_broker_queue
from duologue.jobs.kinds import JOB_KINDS
from duologue.jobs.models import HEARTBEAT_SECONDS, Worker
from duologue.jobs.runner import filter_installed_packages, get_worker_name, run_heartbeat


def prepare_broker(queues: Sequence[str]) -> None:
    """Create the broker's tables and `queues` before other processes start, so that they do not race to create them."""
    if not settings.BROKER_FILE:
        return  # Redis needs none, and may be down
    with app.connection_for_write() as broker:
        for queue in queues:
            app.amqp.queues[queue](broker.default_channel).declare()


def consume_queue(queue: str, device: str, device_error: str) -> None:
    """Run jobs from `queue`, one at a time, until the process is terminated."""
    name = get_worker_name()
    optional_packages = sorted({package for kind in JOB_KINDS.values() for package in kind.packages})

    def send_heartbeat() -> None:
        fields = {
            "device": device,
            "device_error": device_error,
            "packages": filter_installed_packages(optional_packages),
            "heartbeat_at": timezone.now(),
        }
        Worker.objects.update_or_create(name=name, queue=queue, defaults=fields)
        (settings.HOME / "worker-alive").touch()  # for a container's health check

    if settings.BROKER_FILE:
        from kombu.transport.sqlalchemy import Transport

        Transport.polling_interval = 0.25  # as a transport option it would reach SQLAlchemy, which rejects it
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    with run_heartbeat(send_heartbeat, HEARTBEAT_SECONDS):
        # The solo pool does not fork: CUDA fails after a fork, and a forked worker cannot have children.
        app.Worker(
            hostname=name,
            queues=[get_broker_queue(queue)],
            pool="solo",
            quiet=True,
            loglevel="WARNING",
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
