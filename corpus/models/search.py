"""The search index. It can be rebuilt from the texts, so backups leave it out."""

from django.db import models

from duologue.accounts.models import Project


class Segment(models.Model):
    """A group of a project's texts that are indexed together. Immutable once written."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    collection = models.CharField(max_length=10)
    fold_signature = models.CharField(max_length=100)  # a search ignores segments with another one
    is_full = models.BooleanField()
    keys = models.BinaryField()  # int64, one for each text
    starts = models.BinaryField()  # uint32, the position of each text


class Posting(models.Model):
    segment = models.ForeignKey(Segment, models.CASCADE, related_name="+", db_index=False)
    symbol = models.PositiveIntegerField()
    positions = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["segment", "symbol"], name="posting_symbols")]
