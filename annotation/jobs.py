from django.utils.translation import gettext_lazy as _

from duologue.jobs.kinds import register_job_kind

TRY_RULES = register_job_kind("annotation", "try_rules", _("Trial of new rule settings"))
IMPORT_DELIVERY = register_job_kind(
    "annotation",
    "import_delivery",
    _("Delivery"),
    section="annotation:deliveries",
    preview_route="annotation:preview_delivery",
)
DECIDE_BATCH = register_job_kind("annotation", "decide_batch", _("Verdict on a batch"))
REOPEN_WORK = register_job_kind("annotation", "reopen_work", _("Sending work back to review"))
REOPEN_DIALOGUES = register_job_kind("annotation", "reopen_dialogues", _("Sending work back to review"))
SCAN_DIALOGUES = register_job_kind("annotation", "scan_dialogues", _("Scan for content flags"))
