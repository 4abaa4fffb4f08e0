from django.db import models
from django.utils.translation import gettext_lazy as _

from corpus.models.articles import Article
from duologue.accounts.models import Project
from duologue.jobs.models import Job


class Split(models.TextChoices):
    TRAIN = "train", _("Train")
    DEV = "dev", _("Dev")
    TEST = "test", _("Test")


class SplitAssignment(models.Model):
    """An article keeps its split in every later release of the lineage."""

    article = models.OneToOneField(Article, models.CASCADE, primary_key=True, related_name="assignment")
    split = models.CharField(max_length=5, choices=Split)
    official = models.BooleanField()  # given by the corpus that the article came with
    # The options of the release that placed it; null for an official split, or where they were not recorded.
    seed = models.PositiveIntegerField(null=True)
    held_out_percent = models.FloatField(null=True)


class ArticleCounts(models.Model):
    """Cached report counts for some revisions on one article. `key` hashes every input, so no row goes stale."""

    key = models.BigIntegerField(primary_key=True)
    article = models.ForeignKey(Article, models.CASCADE, related_name="+")
    numbers = models.BinaryField()
    vocabulary = models.BinaryField(null=True)  # the hashes of the distinct words and bigrams


class Release(models.Model):
    """Created only after its files are completely stored. Immutable."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="releases")
    number = models.PositiveIntegerField()
    lineage = models.PositiveIntegerField(db_default=1, default=1)  # incremented by each re-split
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="release")
    created_at = models.DateTimeField(auto_now_add=True)
    key = models.CharField(max_length=100)
    manifest = models.JSONField()
    report = models.JSONField()
    revision_ids = models.BinaryField()  # ascending, as little-endian 64-bit numbers

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "number"], name="one_release_a_number")]

    @property
    def splits(self) -> list[tuple[Split, dict[str, int]]]:
        return [(split, self.manifest["splits"][split]) for split in Split]

    @property
    def missing_article_count(self) -> int:
        """How many more articles with an accepted dialogue it would take to fill all three splits."""
        return sum(not counts["pairs"] for _split, counts in self.splits)

    @property
    def label(self) -> str:
        """Tells it from those of other projects, in any language."""
        return f"{self.project.name} v{self.number}"

    @property
    def filename(self) -> str:
        return f"{self.project.name}-release-{self.number}.zip"


class PendingRelease(models.Model):
    """The storage key of a release that is being made, so that its file can be deleted if that fails or is killed."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    key = models.CharField(max_length=100)


class DatasetCard(models.Model):
    """The sections of a release's README.md that only the project's people can write. Each is Markdown."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    recruitment = models.TextField(_("Recruitment"), blank=True, max_length=10_000)
    pay = models.TextField(_("Pay"), blank=True, max_length=10_000)
    consent = models.TextField(_("Consent"), blank=True, max_length=10_000)
    intended_use = models.TextField(_("Intended use"), blank=True, max_length=10_000)
    limitations = models.TextField(_("Limitations"), blank=True, max_length=10_000)
    citation = models.TextField(_("How to cite it"), blank=True, max_length=10_000)

    @classmethod
    def get_for_project(cls, project_id: int) -> DatasetCard:
        return cls.objects.filter(project=project_id).first() or cls(project_id=project_id)
