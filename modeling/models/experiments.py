from django.db import models
from django.utils.translation import gettext_lazy as _

from duologue.accounts.models import Project
from duologue.jobs.models import Job


class Experiment(models.Model):
    """Runs of one model that differ in their training data."""

    class Kind(models.TextChoices):
        CURVE = "curve", _("Learning curve")
        BENEFIT = "benefit", _("Did our corpus help?")
        MATRIX = "matrix", _("Train-by-test matrix")

    project = models.ForeignKey(Project, models.CASCADE, related_name="experiments")
    job = models.OneToOneField(Job, models.PROTECT, related_name="+")  # which starts the runs
    kind = models.CharField(max_length=10, choices=Kind)
    release_ids = models.JSONField()  # the project's own first; for `benefit`, then the baseline and any outside one
    settings = models.JSONField()  # the fields of `Settings`
    seeds = models.JSONField()
    bertscore = models.BooleanField()
    metric = models.CharField(max_length=20)  # fixed at the start, so that it cannot be chosen by its result
    arms = models.JSONField(null=True)  # [{test, train, percent, runs}]; `train` is null for an untuned model
    created_at = models.DateTimeField(auto_now_add=True)
