from typing import TYPE_CHECKING

from django.db import models
from django.utils.translation import gettext_lazy as _

from corpus.models import Dialogue
from duologue.accounts.models import Project, User
from duologue.jobs.models import Job
from modeling.models.runs import Run

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

FIRST, TIE, SECOND = 1, 2, 3  # the grades of a pairwise item


class Study(models.Model):
    """A blind rating study: raters do not see an item's source, and results are hidden until `closed_at` is set."""

    class Kind(models.TextChoices):
        NATURALNESS = "naturalness", _("Naturalness of dialogues")
        REPLIES = "replies", _("Quality of replies")
        REPLY_PAIRS = "reply_pairs", _("Two replies")
        DIALOGUE_PAIRS = "dialogue_pairs", _("Two dialogues")

    REPLY_KINDS = (Kind.REPLIES, Kind.REPLY_PAIRS)
    PAIRWISE_KINDS = (Kind.REPLY_PAIRS, Kind.DIALOGUE_PAIRS)

    project = models.ForeignKey(Project, models.CASCADE, related_name="studies")
    kind = models.CharField(max_length=20, choices=Kind)
    language = models.CharField(max_length=2)
    seed = models.PositiveIntegerField()
    raters_per_item = models.PositiveSmallIntegerField()
    raters = models.ManyToManyField(User, related_name="studies")
    created_at = models.DateTimeField(auto_now_add=True)
    closed_at = models.DateTimeField(null=True)
    questions = models.JSONField(null=True)  # of a pairwise study

    @property
    def is_pairwise(self) -> bool:
        return self.kind in self.PAIRWISE_KINDS

    @property
    def grades(self) -> dict[int, StrOrPromise]:
        if self.is_pairwise:
            return {SECOND: _("Second"), TIE: _("Tie"), FIRST: _("First")}
        if self.kind == self.Kind.NATURALNESS:
            return {3: _("Natural"), 2: _("Fair"), 1: _("Unnatural")}
        return {3: _("Good"), 2: _("Fair"), 1: _("Bad")}


class Item(models.Model):
    """A copy of the rated utterances. Items are inserted in random order, so an id does not reveal the source."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="items")
    utterances = models.JSONField()  # [{speaker, text}]; in a study of replies, the last one is rated
    authors = models.ManyToManyField(User, related_name="+")
    # Only in a pairwise study.
    second_utterances = models.JSONField(null=True)
    question = models.PositiveSmallIntegerField(null=True)  # its index
    expected_grade = models.PositiveSmallIntegerField(null=True)  # of an attention check, which every rater gets

    @property
    def question_text(self) -> str:
        return (self.study.questions or [""])[self.question or 0]


class Source(models.Model):
    """A project or a run."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="sources")
    name = models.TextField()
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")

    @property
    def label(self) -> str:
        return self.run.description if self.run else self.name


class Entry(models.Model):
    """Links an item to a source. Sources that produced the same text share one item."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="entries")
    item = models.ForeignKey(Item, models.CASCADE, related_name="entries")
    dialogue = models.ForeignKey(Dialogue, models.SET_NULL, null=True, related_name="+")
    origin = models.TextField()  # the id of the dialogue or pair
    side = models.PositiveSmallIntegerField(null=True)  # FIRST or SECOND, in a pairwise item


class Rating(models.Model):
    item = models.ForeignKey(Item, models.CASCADE, related_name="ratings")
    rater = models.ForeignKey(User, models.PROTECT, related_name="ratings")
    grade = models.PositiveSmallIntegerField(null=True)  # null while the item is reserved but not graded
    changed_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["item", "rater"], name="one_rating_a_rater"),
            models.CheckConstraint(condition=models.Q(grade__range=(1, 3)), name="three_grades"),
        ]


class ModelRater(models.Model):
    """A served model that rates a pairwise study. Its ratings are model-labelled, and are never a `Rating`."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="model_raters")
    job = models.OneToOneField(Job, models.PROTECT, related_name="+")
    endpoint = models.CharField(max_length=300)
    name = models.CharField(max_length=300)
    max_tokens = models.PositiveIntegerField()
    connection = models.JSONField()  # the fields of `Connection`


class ModelRating(models.Model):
    rater = models.ForeignKey(ModelRater, models.CASCADE, related_name="ratings", db_index=False)
    item = models.ForeignKey(Item, models.CASCADE, related_name="model_ratings")
    is_swapped = models.BooleanField()  # whether the model saw the item's second side first
    grade = models.PositiveSmallIntegerField(null=True)  # in the order that it saw; null if its answer was no choice
    token_count = models.PositiveIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rater", "item", "is_swapped"], name="one_model_rating_an_order")
        ]
