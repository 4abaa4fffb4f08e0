from django.db import models

from corpus.models import Revision
from duologue.database import CompactJsonEncoder


class Draft(models.Model):
    """The next revision of a returned dialogue, while its authors work on it."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="+")  # the returned one
    version = models.PositiveIntegerField(default=1)  # incremented on each change, to reject stale confirmations
    confirmed_by = models.CharField(max_length=1, blank=True)
    claim = models.JSONField(null=True)  # {key, sentence}
    scenario = models.TextField(blank=True)
    # [{key, speaker, text, seconds, pasted}]. A key stays with its utterance when others are deleted.
    utterances = models.JSONField(encoder=CompactJsonEncoder)
    retracted_keys = models.JSONField(default=list)  # reused for the utterances that replace retracted ones
