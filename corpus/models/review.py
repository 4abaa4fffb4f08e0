from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from corpus.models.dialogues import Dialogue, Revision
from duologue.accounts.models import Project, User

RATING_GRADES = range(1, 6)


class Flag(models.Model):
    """Informs a reviewer, and never rejects."""

    class Kind(models.TextChoices):
        NEAR_DUPLICATE = "near_duplicate", _("Near duplicate")
        PERSONAL_DATA = "personal_data", _("Personal data")
        HIGH_COPY_RATE = "high_copy_rate", _("High copy rate")
        PASTED = "pasted", _("Pasted")
        TOO_FAST = "too_fast", _("Typed too fast")
        EVEN_TYPING = "even_typing", _("Machine-like typing rhythm")
        SHARED_TEXT = "shared_text", _("Same text as another participant")
        PADDING = "padding", _("Padded with farewells")
        FACT_CONFLICT = "fact_conflict", _("Conflict with the article")
        MENTION_CLAIMED = "mention_claimed", _("Mention pointed out")
        ABUSIVE_LANGUAGE = "abusive_language", _("Abusive language")
        LANGUAGE_MISMATCH = "language_mismatch", _("Another language")
        TASK_REFERENCE = "task_reference", _("Talk about the task")
        GENERATED_TEXT = "generated_text", _("A model's boilerplate")
        REPEATED_TEMPLATE = "repeated_template", _("Turns from a template")
        PROJECT_TERM = "project_term", _("A listed term")
        EXTERNAL = "external", _("Outside checker")

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="flags")
    kind = models.CharField(max_length=20, choices=Kind, db_index=True)
    details = models.JSONField()  # for personal data: {key (null in the scenario), start, end, what}
    cleared_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["id"]


class Verdict(models.Model):
    class Decision(models.TextChoices):
        ACCEPT = "accept", _("Accepted")
        RETURN = "return", _("Returned")
        DISCARD = "discard", _("Discarded")

    class Basis(models.TextChoices):
        READING = "reading"
        SETTLEMENT = "settlement"  # an admin's decision after two reviewers disagreed
        BATCH = "batch"  # not read: decided by the batch's sample
        EDIT = "edit"  # accepts the revision that holds the reviewers' edits; their readings are on the one before

    class Reason(models.TextChoices):
        UNNATURAL = "unnatural", _("Unnatural")
        ABRUPT_CHANGE = "abrupt_change", _("Abrupt change of subject")
        SCENARIO_NOT_PLAYED = "scenario_not_played", _("Scenario not played")
        NO_REAL_MENTION = "no_real_mention", _("No real mention")
        COPIED = "copied", _("Copied")
        PERFUNCTORY = "perfunctory", _("Perfunctory")

    project = models.ForeignKey(Project, models.CASCADE, related_name="verdicts")
    revision = models.ForeignKey(Revision, models.CASCADE, related_name="verdicts")
    review_round = models.PositiveSmallIntegerField()
    reviewer = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    basis = models.CharField(max_length=10, choices=Basis, default=Basis.READING)
    decision = models.CharField(max_length=10, choices=Decision)
    in_force = models.BooleanField(default=False)  # it is, or agrees with, its revision's outcome
    agreed = models.BooleanField(null=True)  # with the other reviewer, where there were two
    overturned = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    reasons = models.JSONField(default=list, blank=True)
    comment = models.TextField(blank=True)
    notes = models.JSONField(default=dict, blank=True)  # utterance key -> comment
    edits = models.JSONField(null=True)  # utterance key -> corrected text, applied if the dialogue is accepted
    ratings = models.JSONField(null=True)  # name -> 1 to 5
    labels = models.JSONField(null=True)  # utterance key -> label; {} where labels were offered and none was given
    seconds = models.PositiveIntegerField(null=True)  # for which the page was open

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["revision", "review_round", "reviewer", "basis"], name="one_verdict_a_reviewer_and_round"
            )
        ]
        indexes = [
            models.Index(
                fields=["project", "basis", "reviewer", "decision", "agreed", "overturned", "seconds"],
                name="verdict_statistics",
            )
        ]

    @property
    def notes_by_index(self) -> dict[str, str]:
        """`notes` as pages, files and the API show them."""
        return {str(self.revision.get_utterance_index(key)): note for key, note in self.notes.items()}

    @property
    def edits_by_index(self) -> dict[str, str]:
        return {str(self.revision.get_utterance_index(key)): text for key, text in (self.edits or {}).items()}

    @property
    def labels_by_index(self) -> dict[str, str]:
        return {str(self.revision.get_utterance_index(key)): label for key, label in (self.labels or {}).items()}

    def get_reason_labels(self) -> list[str]:
        return [str(dict(self.Reason.choices).get(reason, reason)) for reason in self.reasons]


class Waiver(models.Model):
    """An admin's exception from one rule, until the dialogue's authors submit other text."""

    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="waivers", db_index=False)
    rule = models.CharField(max_length=20)
    reason = models.TextField()
    granted_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "rule"], name="one_waiver_a_rule")]
