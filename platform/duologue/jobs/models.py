from datetime import timedelta
from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from duologue.accounts.models import Project, User
from duologue.jobs.kinds import JOB_KINDS

if TYPE_CHECKING:
    from duologue.jobs.kinds import JobKind

MAX_ATTEMPTS = 3
HEARTBEAT_SECONDS = 3
HEARTBEAT_TIMEOUT = timedelta(seconds=30)


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        CANCELLED = "cancelled", _("Cancelled")

    ACTIVE = (State.QUEUED, State.RUNNING)

    project = models.ForeignKey(Project, models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=40)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    stage = models.CharField(max_length=200, blank=True)  # in English; translated when shown
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    attempt = models.PositiveIntegerField(default=0)
    last_attempt = models.PositiveIntegerField(default=MAX_ATTEMPTS)  # a worker lost on this attempt fails the job
    worker = models.CharField(max_length=200, blank=True)  # the current or most recent worker
    packages = models.JSONField(default=list)  # required on the worker
    cancel_requested = models.BooleanField(default=False)
    language = models.CharField(max_length=10)  # of the messages that the job writes
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    heartbeat_at = models.DateTimeField(default=timezone.now)  # while queued: when it was last sent
    finished_at = models.DateTimeField(null=True)
    parameters = models.JSONField(default=dict)
    result = models.JSONField(null=True)
    error = models.TextField(blank=True)

    @property
    def definition(self) -> JobKind:
        return JOB_KINDS[self.kind]

    @property
    def title(self) -> str:
        subject = getattr(self, self.definition.subject, None)
        return subject.title if subject else str(self.definition.label)

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    def get_workers(self) -> list[Worker]:
        return list(Worker.filter_alive().filter(queue=self.definition.queue))

    def lacks_worker(self) -> bool:
        return self.state == self.State.QUEUED and not self.get_workers()

    def lacks_packages(self) -> list[str]:
        """For a queued job, return the missing packages of the worker that is missing the fewest."""
        if self.state != self.State.QUEUED:
            return []
        return min((worker.get_missing_packages(self) for worker in self.get_workers()), key=len, default=[])


class Webhook(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.URLField(_("Address"), max_length=500)
    secret = models.CharField(max_length=100)


class WebhookDelivery(models.Model):
    """Written in the transaction of its event, and deleted once the receiver has taken it."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    event_id = models.CharField(max_length=40)
    body = models.TextField()
    attempt_count = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(null=True, db_index=True)  # null after the last attempt
    error = models.CharField(max_length=200, blank=True)


class Worker(models.Model):
    name = models.CharField(max_length=200)
    queue = models.CharField(max_length=20)
    device = models.CharField(max_length=200, default="CPU")
    device_error = models.TextField(blank=True, db_default="")  # why a GPU of its machine is unusable
    packages = models.JSONField(default=list)
    heartbeat_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "queue"], name="one_row_a_worker_and_queue")]

    @classmethod
    def filter_alive(cls) -> models.QuerySet[Worker]:
        running_jobs = Job.objects.filter(state=Job.State.RUNNING, worker=models.OuterRef("name"))
        workers = cls.objects.filter(heartbeat_at__gt=timezone.now() - HEARTBEAT_TIMEOUT)
        return workers.annotate(is_busy=models.Exists(running_jobs)).order_by("queue", "name")

    def get_missing_packages(self, job: Job) -> list[str]:
        return [name for name in job.packages if name not in self.packages]
