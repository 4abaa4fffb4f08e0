from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from corpus.models import Article, Dialogue
from corpus.models.protocols import build_protocol_field
from duologue.accounts.models import Project, User


class Room(models.Model):
    """The event log is the source of truth. `phase` is updated in the same transaction, for lists and sweeps."""

    class Phase(models.TextChoices):
        OPEN = "open", _("In progress")
        PAUSED = "paused", _("Paused")
        FINISHED = "finished", _("Finished")
        ABANDONED = "abandoned", _("Ended early")

    class Kind(models.TextChoices):
        STAFF = ""
        CROWD = "crowd"  # with a participant: it shows aliases, and ends instead of pausing
        PRACTICE = "practice"  # it makes no dialogue, and uses no slot of its article

    LIVE = (Phase.OPEN, Phase.PAUSED)

    project = models.ForeignKey(Project, models.CASCADE, related_name="rooms")
    article = models.ForeignKey(Article, models.PROTECT, related_name="rooms")
    dialogue = models.ForeignKey(Dialogue, models.PROTECT, null=True, related_name="rooms")
    phase = models.CharField(max_length=10, choices=Phase, default=Phase.OPEN)
    created_at = models.DateTimeField(default=timezone.now)
    # Open: when to check for an absent partner. Paused: when it can no longer be resumed.
    deadline = models.DateTimeField(null=True, db_index=True)
    stopped_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    stopped_how = models.CharField(max_length=10, blank=True)  # the kind of the event that stopped it
    abandoned_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")  # if it is not resumed
    waited_seconds = models.FloatField(null=True)  # the mean of its two annotators
    rule_settings = models.JSONField()
    kind = models.CharField(max_length=10, choices=Kind, blank=True, db_default="", default="")
    opened_at = models.DateTimeField(null=True)  # when it was last resumed
    protocol = build_protocol_field()
    assigned_scenario = models.TextField(blank=True, db_default="")
    goal = models.TextField(blank=True, db_default="")

    class Meta:
        indexes = [models.Index(fields=["project", "phase", "id"], name="room_phases")]


class Seat(models.Model):
    room = models.ForeignKey(Room, models.CASCADE, related_name="seats", db_index=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    article = models.ForeignKey(Article, models.PROTECT, related_name="+", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="seats", db_index=False)
    speaker = models.CharField(max_length=1)  # A speaks first
    is_active = models.BooleanField(default=True)  # while its room is open
    seen_at = models.DateTimeField(default=timezone.now)
    typed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["speaker"]
        constraints = [
            models.UniqueConstraint(fields=["room", "speaker"], name="one_seat_a_speaker"),
            models.UniqueConstraint(fields=["user", "article"], name="nobody_gets_an_article_twice"),
            models.UniqueConstraint(
                fields=["project", "user"], condition=models.Q(is_active=True), name="one_open_room_a_person"
            ),
        ]


class ModelSeat(models.Model):
    """A model's place in a room. A worker claims it by conditional update, for the time that a reply may take."""

    room = models.OneToOneField(Room, models.CASCADE, primary_key=True, related_name="model_seat")
    is_active = models.BooleanField(default=True)  # while its room is open
    handled_number = models.IntegerField(default=-1)  # the last event after which the model has acted, if it had to
    claimed_until = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)  # of the latest failure; it may name the address, so only admins see it

    class Meta:
        indexes = [models.Index(fields=["room"], condition=models.Q(is_active=True), name="active_model_seats")]


class RoomEvent(models.Model):
    """Written only by `annotation.rooms.log`."""

    room = models.ForeignKey(Room, models.CASCADE, related_name="events", db_index=False)
    number = models.PositiveIntegerField()
    client_id = models.CharField(max_length=40)
    speaker = models.CharField(max_length=1, blank=True)
    kind = models.CharField(max_length=10)
    created_at = models.DateTimeField()
    data = models.TextField()  # JSON

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["room", "number"], name="one_event_a_number"),
            models.UniqueConstraint(fields=["room", "client_id"], name="one_event_a_client_id"),
        ]
