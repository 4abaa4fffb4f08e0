from django.db import models
from django.utils import timezone

from annotation.models.rooms import Room
from duologue.accounts.models import Project, User


class Ticket(models.Model):
    """An annotator's entry in the pairing queue."""

    class State(models.TextChoices):
        WAITING = "waiting"
        OFFERED = "offered"
        READY = "ready"
        MISSED = "missed"  # did not answer an offer

    project = models.ForeignKey(Project, models.CASCADE, related_name="tickets")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    since = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    resumes = models.ForeignKey(Room, models.SET_NULL, null=True, related_name="+")  # waits for this room only
    partner = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    answer_by = models.DateTimeField(null=True)
    reason = models.CharField(max_length=20, blank=True)  # why the last round found no partner

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_ticket_a_person")]


class PairHistory(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    first = models.ForeignKey(User, models.CASCADE, related_name="+")  # the lower id
    second = models.ForeignKey(User, models.CASCADE, related_name="+")
    rooms = models.PositiveIntegerField(default=0)
    last_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "first", "second"], name="one_row_a_pair")]
