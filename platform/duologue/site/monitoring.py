"""The health check, request logging and Prometheus metrics."""

import logging
import time
from collections.abc import Callable, Iterator

from django.conf import settings
from django.db import DatabaseError
from django.db.models import Count, Min
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from annotation.live.committer import committer
from annotation.live.sockets import ProjectSocket
from annotation.models import Room
from corpus.dialogues.queries import count_by_state
from corpus.models import Dialogue
from duologue.accounts.models import Project
from duologue.database import check_free_space
from duologue.jobs.kinds import QUEUES
from duologue.jobs.models import Job, Worker

_MIN_FREE_BYTES = 2_000_000
_REQUEST_DURATION = Histogram(
    "duologue_request_seconds",
    "This process's answers, by route and status",
    ["route", "status"],
    buckets=(0.01, 0.05, 0.1, 0.2, 0.5, 2, 10),
)

logger = logging.getLogger("duologue.requests")

type View = Callable[[HttpRequest], HttpResponse]


def monitor_requests(get_response: View) -> View:
    """Middleware that times and logs requests by route name. The path may contain a sign-in link or a search query."""

    def middleware(request: HttpRequest) -> HttpResponse:
        start_time = time.perf_counter()
        response = get_response(request)
        elapsed_seconds = time.perf_counter() - start_time
        route = getattr(request.resolver_match, "view_name", "")
        _REQUEST_DURATION.labels(route, response.status_code).observe(elapsed_seconds)
        if route != "health":
            log_fields = {
                "method": request.method,
                "route": route,
                "status": response.status_code,
                "ms": round(1000 * elapsed_seconds),
                "client": request.META.get("REMOTE_ADDR"),
            }
            logger.info("request", extra=log_fields)
        return response

    return middleware


def check_health(request: HttpRequest) -> HttpResponse:
    """Check only the database: rooms and reviews keep working without Redis or file storage."""
    try:
        Project.objects.exists()
        check_free_space(_MIN_FREE_BYTES)
    except DatabaseError:
        return HttpResponse("The database does not answer.\n", "text/plain", status=503)
    except OSError:
        return HttpResponse("The database's disk is full.\n", "text/plain", status=503)
    if committer.is_failing:
        return HttpResponse("The database refuses rooms' messages.\n", "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")


class _GaugeCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        def build_gauge(name: str, description: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
            family = GaugeMetricFamily(f"duologue_{name}", description, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            return family

        job_counts = dict.fromkeys(Job.State.values, 0)
        job_counts |= dict(Job.objects.values_list("state").annotate(count=Count("*")))
        worker_queues = list(Worker.filter_alive().values_list("queue", flat=True))
        room_counts = {str(phase): Room.objects.filter(phase=phase).count() for phase in Room.LIVE}
        yield build_gauge("jobs", "Jobs", "state", job_counts)
        yield build_gauge(
            "workers", "Workers that are alive", "queue", {queue: worker_queues.count(queue) for queue in QUEUES}
        )
        yield build_gauge("rooms", "Rooms that have not ended", "phase", room_counts)
        yield build_gauge("dialogues", "Dialogues", "state", count_by_state(Dialogue.objects.all()))
        now = timezone.now()
        queued_jobs = Job.objects.filter(state=Job.State.QUEUED)
        oldest_created_at = queued_jobs.aggregate(oldest=Min("created_at"))["oldest"] or now
        yield GaugeMetricFamily(
            "duologue_queued_seconds", "Age of the oldest queued job", (now - oldest_created_at).total_seconds()
        )
        yield GaugeMetricFamily("duologue_sockets", "This process's open sockets", len(ProjectSocket.connected))


def export_metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        raise Http404
    if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    gauge_registry = CollectorRegistry()
    gauge_registry.register(_GaugeCollector())
    return HttpResponse(generate_latest(REGISTRY) + generate_latest(gauge_registry), CONTENT_TYPE_LATEST)
