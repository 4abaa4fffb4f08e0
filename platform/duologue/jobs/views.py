from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from duologue.accounts.access import ProjectRequest, project_view
from duologue.jobs import services
from duologue.jobs.kinds import JobKind
from duologue.ui.pagination import paginate_items


def start_job(request: ProjectRequest, kind: JobKind, **parameters: Any) -> HttpResponse:
    queued_job = services.enqueue_job(kind, project=request.project, user=request.user, **parameters)
    return redirect("jobs:job", request.project.pk, queued_job.pk)


def get_previous_job_parameters(request: ProjectRequest, kind: JobKind) -> dict[str, Any]:
    """Return the parameters of the job whose id is in `?tried=`, to prefill a form with its last submission."""
    job_id = request.GET.get("tried", "")[:18]
    previous_job = (
        services.get_visible_jobs(request.access).filter(kind=kind.name, pk=job_id).first()
        if job_id.isdecimal()
        else None
    )
    return previous_job.parameters if previous_job else {}


@project_view("can_manage")
def list_jobs(request: ProjectRequest) -> HttpResponse:
    queryset = services.get_listed_jobs(request.project)
    return render(request, "jobs/jobs.html", {"page": paginate_items(request, queryset)})


@project_view("can_oversee")
def show_job(request: ProjectRequest, job_id: int) -> HttpResponse:
    requested_job = get_object_or_404(services.get_visible_jobs(request.access), pk=job_id)
    request.section = requested_job.definition.section
    return render(request, "jobs/job.html", {"job": requested_job})


@project_view("can_oversee")
def show_job_progress(request: ProjectRequest, job_id: int) -> HttpResponse:
    requested_job = get_object_or_404(services.get_visible_jobs(request.access), pk=job_id)
    if not requested_job.is_active:
        return HttpResponseClientRefresh()
    return render(request, "jobs/job.html#progress", {"job": requested_job, "is_fragment": True})


@require_POST
@project_view("can_oversee")
def cancel_job(request: ProjectRequest, job_id: int) -> HttpResponse:
    services.request_job_cancellation(get_object_or_404(services.get_visible_jobs(request.access), pk=job_id))
    return redirect("jobs:job", request.project.pk, job_id)
