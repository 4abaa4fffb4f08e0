"""Access to runs that have been started, and archiving and cancelling them."""

from django.core.exceptions import PermissionDenied
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from duologue.accounts.access import Access
from duologue.accounts.models import Project
from duologue.errors import BadInput
from duologue.jobs.models import Job
from duologue.jobs.services import request_job_cancellation
from modeling.jobs import RUN_BENCHMARK
from modeling.models import Run


def require_readable_run(access: Access, run_id: int) -> Run:
    """Returns a finished run whose replies `access.user` may read, or raises Http404 or PermissionDenied."""
    runs = Run.objects.filter(project=access.project).finished()
    run = get_object_or_404(runs.for_lists(), pk=run_id)
    if not runs.trained_on_data_of(access.user).filter(pk=run_id).exists():
        raise PermissionDenied(_("You must be an admin of every project that a run trains on."))
    if not runs.readable_by(access.user).filter(pk=run_id).exists():
        raise PermissionDenied(
            _("You rate this run's replies in an open study, so they are hidden from you until it closes.")
        )
    return run


def set_archived(run: Run, *, archived: bool) -> None:
    if archived and run.job.is_active:
        raise BadInput(_("Cancel the run before you archive it."))
    run.archived = archived
    run.save(update_fields=["archived"])


def cancel_active_runs(project: Project) -> int:
    """Returns the number of runs. The latest go first, so that a freed worker does not start one of them."""
    jobs = list(project.jobs.filter(kind=RUN_BENCHMARK.name, state__in=Job.ACTIVE).order_by("-id"))
    for job in jobs:
        request_job_cancellation(job)
    return len(jobs)
