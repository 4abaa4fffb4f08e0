from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from pyroaring import BitMap

from corpus.models.articles import Article
from duologue.accounts.models import Project, Team, User
from duologue.jobs.models import Job


class KeepReason(models.TextChoices):
    """Why undoing an import leaves a row."""

    RELEASED = "released", _("It is in a release")
    REVIEWED = "reviewed", _("It has been reviewed, revised or put in a batch")
    WITHDRAWN = "withdrawn", _("It was withdrawn, and must stay out of later imports")
    DECIDED = "decided", _("An admin decided on it")
    RESERVED = "reserved", _("It is reserved for a team")
    IN_USE = "in_use", _("A room, dialogue, study or statement uses it")
    OTHER_IMPORT = "other_import", _("Another import brought it too")


class Import(models.Model):
    """The record of one import, from a page, the API or the command line."""

    class Kind(models.TextChoices):
        ARTICLES = "articles", _("Articles")
        CORPUS = "corpus", _("A finished corpus")
        DELIVERY = "delivery", _("Delivery")

    project = models.ForeignKey(Project, models.CASCADE, related_name="imports")
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.TextField()  # of the files
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+")
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="import_record")
    counts = models.JSONField(null=True)  # null until it has finished
    undone_at = models.DateTimeField(null=True)
    # Serialized Roaring bitmaps of ids: the rows that it stored, and those of its files that were stored before.
    created_articles = models.BinaryField(default=b"")
    created_dialogues = models.BinaryField(default=b"")
    repeated_articles = models.BinaryField(default=b"")
    repeated_dialogues = models.BinaryField(default=b"")

    def get_ids(self, field: str) -> BitMap:
        blob = bytes(getattr(self, field))
        return BitMap.deserialize(blob) if blob else BitMap()

    def set_ids(self, field: str, ids: BitMap) -> None:
        ids.run_optimize()
        setattr(self, field, ids.serialize())


class Correction(models.Model):
    """What an import changed in an article that was stored before, so that an undo can revert it."""

    record = models.ForeignKey(Import, models.CASCADE, related_name="corrections")
    article = models.ForeignKey(Article, models.CASCADE, related_name="+")
    previous_values = models.JSONField(encoder=DjangoJSONEncoder)  # by field name
