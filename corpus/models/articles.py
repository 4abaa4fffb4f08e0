from collections.abc import Iterable
from datetime import date
from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from corpus.topics import MAX_NAME_LENGTH, OwnTopics, Taxonomy, default_sensitive, default_topics
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.versions import Version, check_conflicts

_THRESHOLD_VALIDATORS = [MinValueValidator(0.5), MaxValueValidator(1.0)]
# What differs from the fields' defaults. English needs about four letters for what one Chinese character says.
_DEFAULTS_BY_LANGUAGE: dict[str, dict[str, Any]] = {"zh": {}, "en": {"max_length": 6000}}


class ArticleSettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    min_length = models.PositiveIntegerField(
        _("Shortest article, in characters"), default=200, validators=[MaxValueValidator(20_000)]
    )
    max_length = models.PositiveIntegerField(
        _("Longest article, in characters"), default=1500, validators=[MaxValueValidator(20_000)]
    )
    earliest = models.DateField(_("Published on or after"), null=True, blank=True)
    latest = models.DateField(_("Published on or before"), null=True, blank=True)
    topics = models.JSONField(default=default_topics)
    sensitive = models.JSONField(_("Sensitive categories"), default=default_sensitive)
    own_topics = models.JSONField(_("Own topics"), default=dict)  # OwnTopics, collected or not
    block_list = models.TextField(_("Block list"), blank=True, help_text=_("One term a line."))
    aliases = models.JSONField(default=dict)  # label key -> category
    duplicate_overlap = models.FloatField(
        _("Overlap that makes a duplicate"), default=0.8, validators=_THRESHOLD_VALIDATORS
    )
    guess_confidence = models.FloatField(
        _("Confidence to trust a guess"), default=0.8, validators=_THRESHOLD_VALIDATORS
    )
    sensitive_confidence = models.FloatField(
        _("Confidence to hold a labelled article as sensitive"), default=0.9, validators=_THRESHOLD_VALIDATORS
    )
    dialogues_per_article = models.PositiveSmallIntegerField(
        _("Dialogues for each article"), default=3, validators=[MinValueValidator(1), MaxValueValidator(1000)]
    )
    quotas = models.JSONField(default=dict)  # topic -> target dialogue count; no entry means no limit
    # Incremented whenever articles are accepted, so that two writers cannot accept the same story.
    generation = models.BigIntegerField(default=0)

    @classmethod
    def get_for_project(cls, project: Project) -> ArticleSettings:
        return cls.objects.get_or_create(project=project, defaults=_DEFAULTS_BY_LANGUAGE[project.language])[0]

    @classmethod
    def build_defaults(cls, language: str) -> ArticleSettings:
        return cls(**_DEFAULTS_BY_LANGUAGE[language])

    @classmethod
    def get_own_topics(cls, project_id: int) -> OwnTopics:
        return cls.objects.filter(project=project_id).values_list("own_topics", flat=True).first() or {}

    def build_taxonomy(self) -> Taxonomy:
        return Taxonomy(self.topics, self.sensitive, self.own_topics, self.aliases)

    def get_values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def check_changes(self, changes: dict[str, Any], version: Version) -> None:
        """Raises EditConflict if `changes` would overwrite a setting that was saved after `version`."""
        labels = {field.name: field.verbose_name for field in self._meta.fields}
        labels |= {"topics": _("Topics to collect"), "aliases": _("What the labels in your files mean")}
        check_conflicts(version, self.get_values(changes), changes, labels)

    def apply_changes(self, changes: dict[str, Any]) -> ArticleSettings:
        """Sets the fields in `changes` from their JSON values, without saving. Aliases are added. Returns self."""
        changes = changes | {"aliases": self.aliases | changes.get("aliases", {})}
        for field in self._meta.fields:
            if field.name in changes:
                setattr(self, field.name, field.to_python(changes[field.name]))
        if self.min_length > self.max_length or (self.earliest or date.min) > (self.latest or date.max):
            raise BadInput(
                _("With the settings that have been saved since, a lower bound would exceed its upper bound.")
            )
        if contradictory := set(self.topics) & set(self.sensitive):
            raise BadInput(_("“%(name)s” cannot be both collected and sensitive.") % {"name": min(contradictory)})
        return self


class ImportedCorpus(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="imported_corpora")
    format = models.CharField(max_length=20)
    source = models.TextField()
    licence = models.TextField()


class Article(models.Model):
    class Status(models.TextChoices):
        ACCEPTED = "accepted", _("Accepted")
        HELD = "held", _("Held")
        REJECTED = "rejected", _("Rejected")
        IMPORTED = "imported", _("From a corpus")
        TRAINING = "training", _("For training only")

    class Reason(models.TextChoices):
        EMPTY = "empty", _("No text")
        TOO_SHORT = "too_short", _("Too short")
        TOO_LONG = "too_long", _("Too long")
        OUT_OF_DATES = "out_of_dates", _("Outside the dates")
        SENSITIVE = "sensitive", _("Sensitive")
        OFF_TOPIC = "off_topic", _("Off topic")
        DUPLICATE = "duplicate", _("Duplicate")
        UNSUITABLE = "unsuitable", _("Unsuitable")
        WITHDRAWN = "withdrawn", _("Withdrawn")
        NO_LABEL = "no_label", _("No label")
        UNKNOWN_LABEL = "unknown_label", _("Unknown label")
        READS_SENSITIVE = "reads_sensitive", _("Reads as sensitive")
        REPORTED = "reported", _("Reported by annotators")

    FILTERED_STATUSES = (Status.ACCEPTED, Status.HELD, Status.REJECTED)

    project = models.ForeignKey(Project, models.CASCADE, related_name="articles")
    digest = models.BigIntegerField()
    text_digest = models.BigIntegerField(null=True)  # of a filtered article; a corrected file finds it by this
    status = models.CharField(max_length=10, choices=Status)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    topic = models.CharField(max_length=100, blank=True)  # its category, by label, guess or admin
    label = models.CharField(max_length=100, blank=True)  # as in the imported file
    guess = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    confidence = models.FloatField(null=True)
    duplicate_of = models.BigIntegerField(null=True)  # the original's digest
    decided = models.BooleanField(db_default=False)  # by an admin; the filter then skips it
    used_slot_count = models.PositiveSmallIntegerField(db_default=0)  # slots used by rooms and their dialogues
    edition = models.PositiveSmallIntegerField(db_default=1)  # incremented when an import adds its title or text
    length = models.PositiveIntegerField()
    published_on = models.DateField(null=True)
    corpus = models.ForeignKey(ImportedCorpus, models.CASCADE, null=True, related_name="+", db_index=False)
    source_id = models.TextField(db_default="", blank=True)
    note = models.TextField(db_default="", blank=True)  # the blocked terms, a line each, or what annotators reported
    fingerprint = models.BinaryField(null=True)
    url = models.TextField(blank=True)
    title = models.TextField(blank=True)
    text = models.TextField(blank=True)  # late, so that SQLite reads the earlier columns without it
    # Only single rows and releases read these.
    external_id = models.TextField(null=True)  # noqa: DJ001  (its id in the imported file)
    licence = models.TextField(null=True)  # noqa: DJ001
    metadata = models.JSONField(null=True)
    document_id = models.TextField(null=True)  # noqa: DJ001  (shared by the passages of one document)
    superseded = models.BooleanField(db_default=False)  # a passage that its document's latest edition lacks

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_row_an_article")]
        indexes = [
            models.Index(fields=["project", "status", "reason", "length"], name="article_funnel"),
            models.Index(
                fields=["project", "status", "topic", "used_slot_count", "id", "reason", "edition"],
                name="article_slots",
            ),
            models.Index(
                fields=["project", "topic", "used_slot_count"],
                condition=models.Q(used_slot_count__gt=0),
                name="article_in_use",
            ),
            models.Index(fields=["project", "id", "edition"], condition=models.Q(edition__gt=1), name="article_edited"),
            models.Index(fields=["project", "decided", "label"], name="article_labels"),
            models.Index(fields=["text_digest"], condition=models.Q(text_digest__isnull=False), name="article_texts"),
            models.Index(
                fields=["project", "licence"], condition=models.Q(licence__isnull=False), name="article_licences"
            ),
            models.Index(fields=["project", "id"], condition=models.Q(metadata__isnull=False), name="article_metadata"),
            models.Index(
                fields=["project", "document_id"],
                condition=models.Q(document_id__isnull=False),
                name="article_documents",
            ),
            models.Index(fields=["project", "superseded"], name="article_superseded"),
        ]

    @property
    def headline(self) -> str:
        return self.title or " ".join(self.text[:36].split()) + "…"

    @property
    def decision(self) -> str:
        """The category or reason that an admin gave it, or ""."""
        return (self.topic or self.reason) if self.decided else ""

    @property
    def full_text(self) -> str:
        return build_full_text(self.title, self.text)


def build_full_text(title: str, text: str) -> str:
    """What an annotator reads, and so what the rules and the classifier read."""
    return f"{title}\n{text}" if title else text


class Upload(models.Model):
    """Files awaiting import, or an export awaiting its download. They are deleted after a day."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="uploads")
    files = models.JSONField()  # [{name, size, key}]
    is_export = models.BooleanField(db_default=False, default=False)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
