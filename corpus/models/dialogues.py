from functools import cached_property
from typing import Any

import orjson
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from corpus.models.articles import Article, ImportedCorpus
from corpus.models.protocols import build_protocol_field
from duologue.accounts.models import Project, Team, User
from duologue.text.turns import Utterance, UtteranceRecord, build_utterance_records


class Batch(models.Model):
    """Unflagged dialogues, judged together by a sample of them."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="batches")
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    seed = models.PositiveIntegerField()
    size = models.PositiveIntegerField()
    decision = models.CharField(max_length=10, blank=True)
    sample = models.JSONField()  # revision ids
    second_sample_size = models.PositiveIntegerField(db_default=0, default=0)  # the last of `sample`


class Dialogue(models.Model):
    class State(models.TextChoices):
        PENDING = "pending", _("Awaiting review")
        DISPUTED = "disputed", _("Disputed")
        RETURNED = "returned", _("Returned")
        ACCEPTED = "accepted", _("Accepted")
        DISCARDED = "discarded", _("Discarded")
        WITHDRAWN = "withdrawn", _("Withdrawn")

    class Priority(models.IntegerChoices):
        FLAGGED = 0
        MUST_READ = 1  # sampled, reworked, reopened or awaiting a second reviewer
        ORDINARY = 2
        FROZEN = 3  # in a batch, and not in its sample

    class Origin(models.TextChoices):
        ROOM = "room", _("From a room")
        DELIVERY = "delivery", _("From a delivery")
        CORPUS = "corpus", _("From a corpus")

    class Withdrawal(models.TextChoices):
        ARTICLE = "article"
        AUTHOR = "author"  # who was removed; it cannot be undone

    DROPPED_STATES = (State.DISCARDED, State.WITHDRAWN)  # these use no slot of their article

    project = models.ForeignKey(Project, models.CASCADE, related_name="dialogues")
    article = models.ForeignKey(Article, models.PROTECT, related_name="dialogues")
    corpus = models.ForeignKey(ImportedCorpus, models.CASCADE, null=True, related_name="+", db_index=False)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)  # of A, or the supplier
    partner_team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)
    origin = models.CharField(max_length=10, choices=Origin)
    name = models.TextField()  # its id in files
    digest = models.BigIntegerField(null=True)  # of an imported or delivered one, to prevent a second import
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    withdrawal = models.CharField(max_length=10, choices=Withdrawal, blank=True, db_default="")
    state_before_withdrawal = models.CharField(max_length=10, blank=True, db_default="")
    topic = models.CharField(max_length=100, blank=True)
    official_split = models.CharField(max_length=5, blank=True, db_default="")  # in the corpus that it came with
    revision_number = models.PositiveSmallIntegerField(db_default=1)
    utterance_count = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    review_round = models.PositiveSmallIntegerField(db_default=1)  # incremented by each revision and reopening
    priority = models.PositiveSmallIntegerField(choices=Priority, db_default=Priority.ORDINARY)
    batch = models.ForeignKey(Batch, models.PROTECT, null=True, related_name="dialogues", db_index=False)
    claimed_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    claimed_until = models.DateTimeField(null=True)
    first_pass = models.BooleanField(null=True)  # whether the verdict in force on revision 1 accepts it
    accepted_on = models.DateField(null=True)
    rule_settings = models.JSONField(null=True)  # the rules it is checked against; null for an imported one
    protocol = build_protocol_field()
    goal = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_dialogue_a_name"),
            models.UniqueConstraint(fields=["project", "digest"], name="one_row_a_dialogue"),
            # So that no change of state can end a withdrawal.
            models.CheckConstraint(
                condition=models.Q(state="withdrawn") ^ models.Q(withdrawal=""), name="withdrawn_state_has_a_cause"
            ),
        ]
        # Covering indexes: each statistic on a page is read from one of them alone.
        indexes = [
            models.Index(
                fields=["project", "state", "topic", "article", "utterance_count", "revision_number", "id"],
                name="dialogue_counts",
            ),
            models.Index(fields=["project", "origin", "team", "partner_team", "id"], name="dialogue_teams"),
            models.Index(fields=["project", "state", "topic", "accepted_on", "first_pass"], name="dialogue_progress"),
            models.Index(fields=["project", "state", "priority", "id"], name="dialogue_queue"),
            models.Index(
                fields=["project", "state", "id", "team", "partner_team", "revision_number", "topic", "created_at"],
                name="dialogue_states",
            ),
            models.Index(
                fields=["project", "id", "revision_number"],
                condition=models.Q(revision_number__gt=1),
                name="dialogue_reworked",
            ),
            models.Index(fields=["claimed_by"], condition=models.Q(claimed_by__isnull=False), name="dialogue_claims"),
            models.Index(fields=["batch"], condition=models.Q(batch__isnull=False), name="dialogue_batches"),
            models.Index(
                fields=["project", "corpus", "official_split"],
                condition=~models.Q(official_split=""),
                name="dialogue_official_splits",
            ),
        ]

    @cached_property
    def revision(self) -> Revision:
        return next(revision for revision in self.revisions.all() if revision.number == self.revision_number)

    @property
    def original_id(self) -> str:
        """The id in the source file, without any suffix that made `name` unique."""
        return self.name.removesuffix(f"-{self.digest or 0:016x}")

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.pop("revision", None)
        super().refresh_from_db(*args, **kwargs)


class Authorship(models.Model):
    """A user's contribution to a dialogue. `state` is denormalized so that per-user statistics need no join."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="authorships", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="authorships", db_index=False)
    speaker = models.CharField(max_length=1, blank=True)  # "" once the speaker was reassigned
    state = models.CharField(max_length=10, blank=True)
    # The revisions that this author answers for. A reassignment ends one author's range and starts the next one's.
    first_revision = models.PositiveSmallIntegerField(db_default=1)
    last_revision = models.PositiveSmallIntegerField(null=True)
    returns = models.PositiveSmallIntegerField(default=0)  # derived from the verdicts in force on those revisions
    utterances = models.PositiveIntegerField(default=0)
    units = models.PositiveIntegerField(default=0)
    copied_units = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "user"], name="one_part_a_person")]
        indexes = [
            models.Index(
                fields=["project", "user", "state", "returns", "utterances", "units", "copied_units", "dialogue"],
                name="authorship_figures",
            ),
            models.Index(fields=["project", "speaker", "dialogue", "user"], name="authorship_speakers"),
        ]


def get_utterance_index(utterance_keys: list[str] | None, key: str | None) -> int | None:
    """The key None stands for the scenario, which has no index."""
    if key is None:
        return None
    return utterance_keys.index(key) if utterance_keys else int(key)


class Revision(models.Model):
    """Immutable once written, except that importing its file again can replace `metadata`."""

    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="revisions", db_index=False)
    number = models.PositiveSmallIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    violations = models.JSONField(null=True)  # [{rule, utterance}]; only a delivery can be stored with any
    mention_claim = models.JSONField(null=True)  # {utterance, sentence} where the authors pointed one out
    composition = models.JSONField(null=True)  # for each utterance: its record's keys on how it was written
    writer_counts = models.JSONField(null=True)  # the utterances by each writer; null if people wrote all
    utterance_keys = models.JSONField(null=True)  # null where each key is the index
    scenario = models.TextField(blank=True)
    transcript = models.TextField()  # the utterances as JSON
    metadata = models.JSONField(null=True)  # {dialogue: {...}, utterances: {key: {...}}}, each part optional
    edited_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)  # a reviewer

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "number"], name="one_revision_a_number")]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(metadata__isnull=False), name="revision_metadata"),
            models.Index(fields=["id"], condition=models.Q(writer_counts__isnull=False), name="revision_by_models"),
        ]

    @cached_property
    def utterances(self) -> list[Utterance]:
        return orjson.loads(self.transcript)

    @cached_property
    def records(self) -> list[UtteranceRecord]:
        return build_utterance_records(self.utterances, self.utterance_keys, self.composition)

    def get_utterance_index(self, key: str | None) -> int | None:
        return get_utterance_index(self.utterance_keys, key)


class Questionnaire(models.Model):
    """A speaker's answers after a dialogue."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="questionnaires", db_index=False)
    speaker = models.CharField(max_length=1)
    answers = models.JSONField()  # a list of `Answer`; empty if it was skipped

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "speaker"], name="one_questionnaire_a_speaker")]


class Sketch(models.Model):
    """A revision's MinHash fingerprint, in a table narrow enough to read whole."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="+", db_index=False)
    fingerprint = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["project", "revision"], name="sketch_order")]
