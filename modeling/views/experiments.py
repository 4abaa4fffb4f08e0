from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from corpus.reports.exports import build_export_response
from duologue.accounts.access import ProjectRequest, project_view
from duologue.files.csv_export import build_attachment_response
from duologue.jobs.models import Job
from duologue.jobs.services import retry_job
from duologue.ui.forms import capture_form_errors, get_post_data
from duologue.ui.pagination import paginate_items
from modeling.experiments import tables
from modeling.experiments.results import compute_experiment_results, get_experiment_runs
from modeling.forms import ExperimentForm
from modeling.models import Experiment
from modeling.runs.errors import translate_engine_errors
from modeling.runs.starting import get_train_releases


@project_view("can_manage")
def list_experiments(request: ProjectRequest) -> HttpResponse:
    kind = request.GET.get("kind", "")
    kind = kind if kind in Experiment.Kind else Experiment.Kind.CURVE
    form = ExperimentForm(get_post_data(request), access=request.access, kind=kind)
    if form.is_valid():
        with capture_form_errors(form), translate_engine_errors():
            return redirect("modeling:experiment", request.project.pk, form.save().pk)
    page = paginate_items(request, request.project.experiments.order_by("-id"))
    return render(
        request,
        "modeling/experiments.html",
        {"form": form, "kind": kind, "kinds": Experiment.Kind.choices, "page": page},
    )


@project_view("can_manage")
def show_experiment(request: ProjectRequest, experiment_id: int) -> HttpResponse:
    experiment = get_object_or_404(request.project.experiments.select_related("job"), pk=experiment_id)
    if (results := compute_experiment_results(experiment)) is None:
        runs = sorted(get_experiment_runs(experiment).values(), key=lambda run: run.pk)
        jobs = [experiment.job, *(run.job for run in runs)]
        context = {
            "experiment": experiment,
            "runs": runs,
            "done_count": sum(bool(run.key) for run in runs),
            "is_active": any(job.is_active for job in jobs),
            "has_stopped_jobs": any(job.state in (Job.State.FAILED, Job.State.CANCELLED) for job in jobs),
        }
        return render(request, "modeling/experiment.html", context)
    curve, table_list = tables.render_curve(results), tables.build_experiment_tables(results)
    file_stem = f"experiment-{experiment.pk}"
    if curve and request.GET.get("format") == "svg":
        return build_attachment_response(curve, f"{file_stem}.svg", "image/svg+xml")
    context = {
        "experiment": experiment,
        "curve": curve,
        "tables": table_list,
        "conclusions": tables.describe_comparisons(results),
    }
    return build_export_response(request, file_stem, results, table_list) or render(
        request, "modeling/experiment.html", context
    )


@require_POST
@project_view("can_manage")
def resume_experiment(request: ProjectRequest, experiment_id: int) -> HttpResponse:
    experiment = get_object_or_404(request.project.experiments, pk=experiment_id)
    release_ids = set(get_train_releases(request.user).values_list("pk", flat=True))
    retry_job(experiment.job)
    for run in get_experiment_runs(experiment).values():
        if run.release_id in release_ids:
            retry_job(run.job)
    return redirect("modeling:experiment", request.project.pk, experiment_id)
