from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from corpus.models import Release
from duologue.accounts.access import ProjectRequest, project_view
from duologue.files import storage
from duologue.jobs.models import Job, Worker
from duologue.jobs.services import retry_job
from duologue.ui.forms import capture_form_errors, get_post_data, redirect_back
from duologue.ui.pagination import paginate_items
from modeling.engine.settings import Settings
from modeling.forms import RunForm
from modeling.models import Run
from modeling.runs.errors import translate_engine_errors
from modeling.runs.groups import start_group_scoring
from modeling.runs.managing import cancel_active_runs, require_readable_run, set_archived
from modeling.runs.starting import start_runs


def _count_requests(release: Release, settings_list: list[Settings]) -> int:
    return release.manifest["splits"]["test"]["pairs"] * len(
        {settings for settings in settings_list if settings.endpoint}
    )


@project_view("can_manage")
def list_runs(request: ProjectRequest) -> HttpResponse:
    project = request.project
    form = RunForm(get_post_data(request), access=request.access, initial={"release": request.GET.get("release")})
    request_count = 0
    if form.is_valid():
        with capture_form_errors(form), translate_engine_errors():
            data, settings_list, connection = form.cleaned_data, form.build_settings_list(), form.get_connection()
            request_count = _count_requests(data["release"], settings_list)
            if request_count in (0, data["confirmed_count"]):
                options = {name: data[name] for name in ("release", "bertscore", "train_on")}
                new_runs = start_runs(user=request.user, settings_list=settings_list, connection=connection, **options)
                if len(new_runs) > 1:
                    return redirect("modeling:runs", project.pk)
                return redirect("jobs:job", project.pk, new_runs[0].job_id)
    runs = Run.objects.filter(project=project)
    shows_archive = "archived" in request.GET
    context = {
        "shows_archive": shows_archive,
        "archived_count": runs.filter(archived=True).count(),
        "active_count": runs.filter(job__state__in=Job.ACTIVE).count(),
        "form": form,
        "request_count": request_count,
        "page": paginate_items(request, runs.filter(archived=shows_archive).for_lists().order_by("-id")),
        "latest": project.releases.defer("revision_ids").order_by("number").last(),
        "workers": Worker.filter_alive().exclude(queue="default"),
    }
    template_name = "modeling/runs.html#activity" if "HX-Request" in request.headers else "modeling/runs.html"
    return render(request, template_name, context)


@require_POST
@project_view("can_manage")
def resume_run(request: ProjectRequest, run_id: int) -> HttpResponse:
    run = get_object_or_404(request.project.runs, pk=run_id)
    set_archived(run, archived=False)
    retry_job(run.job)
    return redirect("jobs:job", request.project.pk, run.job_id)


@require_POST
@project_view("can_manage")
def archive_run(request: ProjectRequest, run_id: int) -> HttpResponse:
    set_archived(get_object_or_404(request.project.runs, pk=run_id), archived=request.POST.get("archived") == "yes")
    return redirect_back(request, "modeling:runs", request.project.pk)


@require_POST
@project_view("can_manage")
def cancel_runs(request: ProjectRequest) -> HttpResponse:
    cancel_active_runs(request.project)
    return redirect("modeling:runs", request.project.pk)


@project_view("can_manage")
def download_run(request: ProjectRequest, run_id: int) -> StreamingHttpResponse:
    run = require_readable_run(request.access, run_id)
    return storage.stream_stored_zip(run.key, run.filename)


@require_POST
@project_view("can_manage")
def score_groups(request: ProjectRequest, run_id: int) -> HttpResponse:
    job = start_group_scoring(request.access, run_id, request.POST.get("group_by", ""))
    return redirect("jobs:job", request.project.pk, job.pk)
