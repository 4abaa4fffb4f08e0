from typing import Any

from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from corpus.reports.exports import build_export_response
from duologue.accounts.access import ProjectRequest, get_project_members, project_view
from duologue.accounts.locks import lock_on_post
from duologue.errors import BadInput
from duologue.files.csv_export import build_csv_response
from duologue.ui.forms import capture_form_errors, get_post_data
from modeling.fields import EndpointForm
from modeling.models import Study
from modeling.runs.errors import translate_engine_errors
from modeling.studies import model_raters, rating
from modeling.studies.forms import RatersForm, StudyForm
from modeling.studies.pairwise_results import can_be_significant
from modeling.studies.pairwise_tables import build_pairwise_tables, build_sample_size_table, describe_pairs
from modeling.studies.results import build_results_table, compute_study_results, iter_rating_rows


@project_view("can_manage")
def list_studies(request: ProjectRequest) -> HttpResponse:
    kind = request.GET.get("kind", "")
    kind = kind if kind in Study.Kind else Study.Kind.REPLIES
    form = StudyForm(get_post_data(request), access=request.access, kind=kind)
    if form.is_valid():
        with capture_form_errors(form):
            return redirect("modeling:study", request.project.pk, form.save().pk)
    project_studies = request.project.studies.annotate(source_count=Count("sources")).order_by("-id")
    context = {
        "form": form,
        "kind": kind,
        "kinds": sorted(Study.Kind.choices, key=lambda choice: choice[0] not in Study.REPLY_KINDS),
        "studies": project_studies,
        "table": build_sample_size_table() if kind in Study.PAIRWISE_KINDS else None,
    }
    return render(request, "modeling/studies.html", context)


def _get_model_rater_context(study: Study) -> dict[str, Any]:
    if not study.is_pairwise:
        return {}
    raters = study.model_raters.select_related("job").order_by("id")
    return {
        "is_too_small": not can_be_significant(study),
        "endpoint_form": EndpointForm(),
        "model_raters": raters,
        "request_count": model_raters.count_model_requests(study),
    }


def _render_results(request: ProjectRequest, study: Study) -> HttpResponse:
    results = compute_study_results(study)
    tables = build_pairwise_tables(results) if study.is_pairwise else [build_results_table(study, results)]
    context = {"study": study, "tables": tables, **_get_model_rater_context(study)}
    context |= (
        {"pairs": list(describe_pairs(results, results))} if study.is_pairwise else {"sources": results["sources"]}
    )
    return build_export_response(request, f"study-{study.pk}", results, tables) or render(
        request, "modeling/results.html", context
    )


@project_view("can_manage")
@lock_on_post
def show_study(request: ProjectRequest, study_id: int) -> HttpResponse:
    current_study = get_object_or_404(request.project.studies, pk=study_id)
    if current_study.closed_at:
        return _render_results(request, current_study)
    form = RatersForm(
        get_post_data(request),
        project=request.project,
        raters=current_study.raters.filter(pk__in=get_project_members(request.project)),
    )
    if form.is_valid():
        with capture_form_errors(form):
            rating.set_raters(current_study, list(form.cleaned_data["raters"]))
            return redirect(request.path)
    counts_by_rater = (
        rating.get_graded_ratings(current_study).values("rater__username").annotate(count=Count("*")).order_by("-count")
    )
    context = {
        "study": current_study,
        "form": form,
        "counts": counts_by_rater,
        "failed_raters": current_study.raters.filter(pk__in=rating.get_attention_failures(current_study)),
        "raters_without_access": rating.get_raters_without_access(current_study),
        "stuck": rating.count_blocked_items(current_study),
        **rating.get_study_progress(current_study),
        **_get_model_rater_context(current_study),
    }
    return render(request, "modeling/study.html", context)


@require_POST
@project_view("can_manage")
def close_study(request: ProjectRequest, study_id: int) -> HttpResponse:
    rating.close_study(get_object_or_404(request.project.studies, pk=study_id))
    return redirect("modeling:study", request.project.pk, study_id)


@project_view("can_manage")
def download_ratings(request: ProjectRequest, study_id: int) -> HttpResponse:
    current_study = get_object_or_404(request.project.studies, pk=study_id)
    return build_csv_response(iter_rating_rows(current_study), f"study-{current_study.pk}-ratings.csv")


@require_POST
@project_view("can_use_outside_services")
@translate_engine_errors()
def add_model_rater(request: ProjectRequest, study_id: int) -> HttpResponse:
    study = get_object_or_404(request.project.studies, pk=study_id)
    form = EndpointForm(request.POST)
    if not form.is_valid():
        raise BadInput(next(iter(form.errors.values()))[0])
    data = form.cleaned_data
    rater = model_raters.add_model_rater(
        access=request.access,
        study=study,
        endpoint=data["endpoint"],
        name=data["served_model"],
        connection=form.get_connection(),
        max_tokens=data["max_tokens"],
    )
    return redirect("jobs:job", request.project.pk, rater.job_id)
