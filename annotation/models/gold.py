from django.db import models

from corpus.models import Revision, Verdict
from duologue.accounts.models import Project, User


class GoldRevision(models.Model):
    """A revision whose right verdict is known. Reviewers get it among real work, and their answer changes nothing."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="gold")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    is_acceptable = models.BooleanField()
    is_in_use = models.BooleanField(default=True)


class GoldAnswer(models.Model):
    gold = models.ForeignKey(GoldRevision, models.CASCADE, related_name="answers", db_index=False)
    reviewer = models.ForeignKey(User, models.PROTECT, related_name="+")
    reading_count = models.PositiveIntegerField()  # the reviewer's real verdicts when it was assigned
    decision = models.CharField(max_length=10, choices=Verdict.Decision, blank=True)  # "" until it is answered

    class Meta:
        constraints = [models.UniqueConstraint(fields=["gold", "reviewer"], name="one_answer_a_reviewer")]
