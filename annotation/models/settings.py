from dataclasses import fields
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from annotation.thresholds import FlagSettings, RuleSettings
from corpus.models import Verdict
from corpus.models.protocols import build_protocol_field, get_protocol
from duologue.accounts.models import Project, User

RULE_FIELDS = [field.name for field in fields(RuleSettings) if field.name != "language"]


def build_range_validators(minimum: float, maximum: float) -> list[Any]:
    return [MinValueValidator(minimum), MaxValueValidator(maximum)]


def _split_lines(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))


class RoomSettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    min_turns = models.PositiveSmallIntegerField(
        _("Turns needed from each speaker"), default=RuleSettings.min_turns, validators=build_range_validators(1, 200)
    )
    short_turn_units = models.PositiveSmallIntegerField(
        _("A turn is short under this many units"),
        default=RuleSettings.short_turn_units,
        validators=build_range_validators(0, 100),
    )
    short_turns_counted = models.PositiveSmallIntegerField(
        _("Short turns that count"), default=RuleSettings.short_turns_counted, validators=build_range_validators(0, 200)
    )
    copied_run = models.PositiveSmallIntegerField(
        _("Units in a row that make a copy"),
        default=RuleSettings.copied_run,
        validators=build_range_validators(2, 1000),
    )
    patchwork_units = models.PositiveSmallIntegerField(
        _("Check for patchwork from this many units"),
        default=RuleSettings.patchwork_units,
        validators=build_range_validators(2, 1000),
    )
    patchwork_percent = models.PositiveSmallIntegerField(
        _("Percent in shared runs that makes a patchwork"),
        default=RuleSettings.patchwork_percent,
        validators=build_range_validators(1, 100),
    )
    patchwork_run = models.PositiveSmallIntegerField(
        _("Units in such a run"), default=RuleSettings.patchwork_run, validators=build_range_validators(2, 100)
    )
    rare_below_zipf = models.FloatField(
        _("A word is rare below this Zipf frequency (3 is one in a million)"),
        default=RuleSettings.rare_below_zipf,
        validators=build_range_validators(1, 8),
    )
    idle_minutes = models.PositiveSmallIntegerField(
        _("Minutes before an absent or silent partner frees the other"),
        default=10,
        validators=build_range_validators(1, 1440),
    )
    resume_hours = models.PositiveSmallIntegerField(
        _("Hours in which a paused room can be resumed"), default=24, validators=build_range_validators(1, 720)
    )
    pair_cap = models.PositiveSmallIntegerField(
        _("Most rooms that a pair may have above the usual"), default=2, validators=build_range_validators(0, 1000)
    )
    cooldown_minutes = models.PositiveSmallIntegerField(
        _("Minutes before a pair meets again"), default=60, validators=build_range_validators(0, 10_080)
    )
    pairing_timeout_seconds = models.PositiveSmallIntegerField(
        _("Seconds of waiting after which any partner will do"), default=90, validators=build_range_validators(0, 3600)
    )
    pair_within_team = models.BooleanField(_("Pair people only within their team"), default=False, db_default=False)
    max_dialogues_per_person = models.PositiveIntegerField(
        _("Most dialogues for each person (0 for no limit)"),
        default=0,
        db_default=0,
        validators=build_range_validators(0, 10_000),
    )
    protocol = build_protocol_field()

    @classmethod
    def get_for_project(cls, project: Project) -> RoomSettings:
        return cls.objects.get_or_create(project=project)[0]

    def clean(self) -> None:
        max_turns = get_protocol(self).max_turns
        if 0 < max_turns < (self.min_turns or 0):
            message = _("The protocol allows at most %(count)s turns.") % {"count": max_turns}
            raise ValidationError({"min_turns": message})

    def get_rule_settings(self) -> RuleSettings:
        return RuleSettings(self.project.language, **{name: getattr(self, name) for name in RULE_FIELDS})


class ReviewSettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    by_batch = models.BooleanField(_("Review by batch: read a sample, and the flagged dialogues"), default=False)
    show_authors = models.BooleanField(_("Show reviewers the authors' names"), default=False)
    second_review_percent = models.PositiveSmallIntegerField(
        _("Percent of dialogues that two reviewers read"), default=10, validators=build_range_validators(0, 100)
    )
    claim_minutes = models.PositiveSmallIntegerField(
        _("Minutes that a reviewer holds a dialogue"), default=15, validators=build_range_validators(1, 1440)
    )
    max_returns = models.PositiveSmallIntegerField(
        _("Returns allowed before a dialogue is discarded"), default=3, validators=build_range_validators(0, 100)
    )
    tolerated_defect_percent = models.PositiveSmallIntegerField(
        _("Percent of defects tolerated in a batch"), default=5, validators=build_range_validators(0, 100)
    )
    copy_rate_percent = models.PositiveSmallIntegerField(
        _("Flag a copy rate from this percent"),
        default=FlagSettings.copy_rate_percent,
        validators=build_range_validators(1, 100),
    )
    pasted_percent = models.PositiveSmallIntegerField(
        _("Flag an author who pasted this percent"),
        default=FlagSettings.pasted_percent,
        validators=build_range_validators(1, 100),
    )
    units_a_minute = models.PositiveSmallIntegerField(
        _("Flag typing faster than this many units a minute"),
        default=FlagSettings.units_a_minute,
        validators=build_range_validators(10, 5000),
    )
    farewells = models.PositiveSmallIntegerField(
        _("Flag padding from this many farewells"),
        default=FlagSettings.farewells,
        validators=build_range_validators(2, 100),
    )
    duplicate_percent = models.PositiveSmallIntegerField(
        _("Flag this percent of overlap with another dialogue"), default=50, validators=build_range_validators(40, 100)
    )
    gold_percent = models.PositiveSmallIntegerField(
        _("Percent of a reviewer's dialogues that are gold, if there are any"),
        default=5,
        validators=build_range_validators(0, 100),
    )
    first_dialogues_read = models.PositiveSmallIntegerField(
        _("Each annotator's first dialogues that no batch may pass unread"),
        default=3,
        db_default=3,
        validators=build_range_validators(0, 1000),
    )
    suspension_percent = models.PositiveSmallIntegerField(
        _("Suspend an annotator from this percent of dialogues returned or discarded (0 for never)"),
        default=0,
        db_default=0,
        validators=build_range_validators(0, 100),
    )
    suspension_min_dialogues = models.PositiveSmallIntegerField(
        _("Reviewed dialogues before a suspension"), default=5, db_default=5, validators=build_range_validators(1, 1000)
    )
    flag_terms = models.TextField(
        _("Flag these terms"), blank=True, max_length=100_000, help_text=_("One term a line.")
    )
    ratings = models.TextField(
        _("Ratings of a dialogue"),
        blank=True,
        max_length=500,
        help_text=_("One name a line. Reviewers give each 1 to 5."),
    )
    utterance_labels = models.TextField(
        _("Labels of an utterance"),
        blank=True,
        max_length=1000,
        help_text=_("One a line. Reviewers can give each utterance one."),
    )
    reasons = models.TextField(
        _("Reason codes"), blank=True, max_length=2000, help_text=_("One a line. Leave it empty for the usual six.")
    )

    @classmethod
    def get_for_project(cls, project_id: int) -> ReviewSettings:
        return cls.objects.get_or_create(project_id=project_id)[0]

    def get_flag_settings(self) -> FlagSettings:
        return FlagSettings(**{field.name: getattr(self, field.name) for field in fields(FlagSettings)})

    def get_reason_choices(self) -> list[tuple[str, Any]]:
        return [(reason, reason) for reason in _split_lines(self.reasons)] or list(Verdict.Reason.choices)

    def get_rating_names(self) -> list[str]:
        return _split_lines(self.ratings)

    def get_label_names(self) -> list[str]:
        return _split_lines(self.utterance_labels)


class Guidelines(models.Model):
    """A version that an admin wrote. Version 1 is the built-in text, which has no row."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="guidelines")
    version = models.PositiveIntegerField()
    texts = models.JSONField(default=dict)  # by language code; a missing language shows the built-in text

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_text_a_version")]


class Acknowledgement(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    version = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user", "version"], name="acknowledged_once")]
