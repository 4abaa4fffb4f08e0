from typing import Any

from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from corpus.models import Dialogue
from duologue.accounts.models import Project, Team, User

MONEY: dict[str, Any] = {"max_digits": 9, "decimal_places": 2, "null": True}
REQUIRED_MONEY: dict[str, Any] = MONEY | {"null": False}


class PaySettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    rate = models.DecimalField(_("Rate for each accepted dialogue"), validators=[MinValueValidator(0)], **MONEY)
    currency = models.CharField(
        _("Currency"),
        max_length=3,
        default="CNY",
        validators=[RegexValidator(r"^[A-Z]{3}\Z", _("Give a code of three capital letters, such as CNY or USD."))],
    )

    @classmethod
    def get_for_project(cls, project_id: int) -> PaySettings:
        return cls.objects.get_or_create(project_id=project_id)[0]


class TeamRate(models.Model):
    """Replaces the project's rate for this team."""

    team = models.OneToOneField(Team, models.CASCADE, primary_key=True, related_name="+")
    rate: Any = models.DecimalField(validators=[MinValueValidator(0)], **REQUIRED_MONEY)


class WorkTime(models.Model):
    """A user's time in rooms and waiting for them, on one day."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    seconds = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user", "day"], name="one_time_a_day")]


class Credit(models.Model):
    """The ledger behind statements. Rows are only appended, and a missing rate is filled in once."""

    class Kind(models.TextChoices):
        DIALOGUE = "dialogue", _("Dialogues")
        PARTIAL = "partial", _("Unfinished dialogues")
        WAITING = "waiting", _("Minutes of waiting")

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.DIALOGUE)
    dialogue = models.ForeignKey(Dialogue, models.PROTECT, null=True, related_name="credits")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)  # null for a delivery
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)
    day = models.DateField()
    quantity = models.SmallIntegerField()  # 1, or -1 to reverse a credit
    rate = models.DecimalField(**MONEY)  # null until an admin sets one
    currency = models.CharField(max_length=3, blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["project", "team", "user", "rate", "currency", "kind", "quantity", "day"], name="credit_totals"
            ),
            models.Index(fields=["project", "currency", "rate", "dialogue", "quantity"], name="credit_costs"),
            models.Index(fields=["project", "user", "kind"], condition=models.Q(dialogue=None), name="credit_extras"),
        ]
