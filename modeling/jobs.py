from django.utils.translation import gettext_lazy as _

from duologue.jobs.kinds import register_job_kind
from modeling.engine.settings import OPTIONAL_PACKAGES

RUN_BENCHMARK = register_job_kind(
    "modeling",
    "run_benchmark",
    _("Benchmark run"),
    queue="gpu",
    packages=OPTIONAL_PACKAGES,
    has_details=True,
    section="modeling:runs",
    subject="run",
)
CHAT_REPLY = register_job_kind(
    "modeling", "chat_reply", _("A model's reply"), queue="chat", packages=OPTIONAL_PACKAGES, is_listed=False
)
EXPORT_RELEASE = register_job_kind("modeling", "export_release", _("Export of a release"), section="corpus:releases")
# In a cluster, only the workers for models have transformers.
EXPORT_WINDOWS = register_job_kind(
    "modeling",
    "export_windows",
    _("Export of a release"),
    queue="chat",
    packages=OPTIONAL_PACKAGES,
    section="corpus:releases",
)
SCORE_GROUPS = register_job_kind("modeling", "score_groups", _("Scores by group"), section="modeling:runs")
PLAN_EXPERIMENT = register_job_kind("modeling", "plan_experiment", _("Start of an experiment"), section="modeling:runs")
RATE_WITH_MODEL = register_job_kind("modeling", "rate_with_model", _("Rating by a model"), section="modeling:runs")
RESCORE_RUNS = register_job_kind("modeling", "rescore_runs", _("Scoring earlier runs again"), section="modeling:runs")
