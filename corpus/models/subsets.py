from django.db import models

from corpus.models.dialogues import Dialogue
from duologue.accounts.models import Project

MAX_NAME_LENGTH = 60


class Tag(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="tags", db_index=False)
    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="tags", db_index=False)
    name = models.CharField(max_length=MAX_NAME_LENGTH)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "name"], name="one_tag_a_name")]
        indexes = [models.Index(fields=["project", "name", "dialogue"], name="tag_names")]


class Subset(models.Model):
    """A saved filter of the dialogue list. It is evaluated anew at each use."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="subsets")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    parameters = models.JSONField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_subset_a_name")]

    def __str__(self) -> str:
        return self.name
