from django.db import models
from django.utils.translation import gettext_lazy as _

from duologue.accounts.models import Project
from modeling.engine.metrics import DEFAULT_PRIMARY_METRIC, PRIMARY_METRIC_LABELS


class LeaderboardSettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    # Verdicts test one metric, fixed in advance: of many tests, one is often significant by chance.
    primary_metric = models.CharField(
        _("Metric for ranks and verdicts"), max_length=20, choices=PRIMARY_METRIC_LABELS, default=DEFAULT_PRIMARY_METRIC
    )

    @classmethod
    def get_for_project(cls, project_id: int) -> LeaderboardSettings:
        return cls.objects.filter(project=project_id).first() or cls(project_id=project_id)
