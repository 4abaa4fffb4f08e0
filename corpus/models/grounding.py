from django.db import models

from corpus.models.dialogues import Dialogue, Revision
from duologue.accounts.models import Project


class CitationSource(models.TextChoices):
    AUTOMATIC = "automatic"
    SOURCE = "source"  # an imported corpus's own label
    AUTHOR = "author"
    REVIEWER = "reviewer"


class AutomaticGrounding(models.Model):
    """A cache of `ground_utterances` for a revision."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="grounding")
    signature = models.CharField(max_length=40)  # a row with another signature than the current one is ignored
    results = models.TextField()  # JSON: [citations, support_score, conflicts] for each utterance


class CitationLabels(models.Model):
    """The citations that people gave. They name utterances by key, so they hold for every revision."""

    dialogue = models.OneToOneField(Dialogue, models.CASCADE, primary_key=True, related_name="citation_labels")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    version = models.PositiveIntegerField(db_default=1)  # incremented by each change; it is part of reports' cache keys
    labels = models.JSONField()  # utterance key -> [source, citations]

    class Meta:
        indexes = [models.Index(fields=["project", "dialogue", "version"], name="citation_label_versions")]
