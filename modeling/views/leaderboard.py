from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from corpus.models import Release
from corpus.reports.exports import build_export_response
from duologue.accounts.access import ProjectRequest, project_view
from duologue.files.csv_export import build_attachment_response
from duologue.ui.forms import capture_form_errors, get_post_data
from modeling.engine.metrics import METRIC_LABELS
from modeling.forms import PrimaryMetricForm, UploadForm
from modeling.leaderboard.boards import build_leaderboards, set_primary_metric
from modeling.leaderboard.comparisons import build_comparison_table, compare_rows, find_differing_pairs
from modeling.leaderboard.tables import (
    BLANK,
    VERDICT_LABELS,
    build_leaderboard_tables,
    format_p_value,
    summarize_difference,
)
from modeling.models import LeaderboardSettings, Run
from modeling.runs.replies import build_reply_comparison, get_usable_pair_indexes
from modeling.runs.uploads import export_test_contexts, upload_replies

_MAX_COMPARED_RUNS = 12


def _get_release_or_404(request: ProjectRequest, release_id: int) -> Release:
    return get_object_or_404(request.project.releases.defer("revision_ids"), pk=release_id)


def _get_release_context(request: ProjectRequest) -> dict[str, object]:
    """Selects the release whose number is `?release=`, else that of the latest finished run, else the latest one."""
    releases = request.project.releases.defer("revision_ids").order_by("-number")
    number = request.GET.get("release", "")
    if number.isdecimal():
        release: Release | None = get_object_or_404(releases, number=number[:9])
    else:
        latest_release_id = (
            Run.objects.filter(project=request.project).finished().listed().order_by("-id").values("release")[:1]
        )
        release = releases.filter(pk__in=latest_release_id).first() or releases.first()
    return {"release": release, "numbers": releases.values_list("number", flat=True)[:12]}


def _format_verdict(comparison: dict[str, Any], metric: str) -> dict[str, Any]:
    primary_difference = comparison["differences"][metric]
    return comparison | {
        "words": VERDICT_LABELS[comparison["verdict"]],
        "metric": METRIC_LABELS[metric],
        "gain": f"{primary_difference['difference'] or 0:+.2f}",
        "p": format_p_value(primary_difference["p_value"]),
    }


@project_view("can_manage")
def show_leaderboard(request: ProjectRequest) -> HttpResponse:
    context = _get_release_context(request)
    release = context["release"]
    settings = LeaderboardSettings.get_for_project(request.project.pk)
    context["metric_form"] = form = PrimaryMetricForm(get_post_data(request), instance=settings)
    if form.is_valid():
        set_primary_metric(project_id=request.project.pk, actor=request.user, **form.cleaned_data)
        return redirect(request.get_full_path())
    boards = build_leaderboards(release) if isinstance(release, Release) else []
    tables = [table for board in boards for table in build_leaderboard_tables(board)]
    context["tables"] = [table.without_blank_columns(BLANK) for table in tables]
    listed_runs = Run.objects.filter(release=release).finished().listed()  # type: ignore[misc]
    context["has_unscored_runs"] = listed_runs.filter(control_tallies=None).exists()
    context["rows"] = [row for board in boards for row in board["rows"]]
    context["is_divided"] = len(boards) > 1
    comparisons = boards[0]["twins"] if boards else []
    context["verdicts"] = [_format_verdict(comparison, settings.primary_metric) for comparison in comparisons]
    return build_export_response(request, "leaderboard", boards, tables) or render(
        request, "modeling/leaderboard.html", context
    )


@project_view("can_manage")
def compare_leaderboard_rows(request: ProjectRequest) -> HttpResponse:
    context = _get_release_context(request)
    if not isinstance(release := context["release"], Release) or "first" not in request.GET:
        return redirect("modeling:leaderboard", request.project.pk)
    comparison = compare_rows(release, request.GET["first"], request.GET.get("second", ""))
    table = build_comparison_table(comparison)
    primary = comparison["metrics"][comparison["primary_metric"]]
    context |= {
        "comparison": comparison,
        "table": table,
        "verdict": primary["verdict"],
        "words": VERDICT_LABELS[primary["verdict"]],
        "details": summarize_difference(comparison["primary_metric"], primary),
        "pairs": find_differing_pairs(comparison, request.user),
    }
    return build_export_response(request, "comparison", comparison, [table]) or render(
        request, "modeling/comparison.html", context
    )


@project_view("can_manage")
def compare_replies(request: ProjectRequest) -> HttpResponse:
    context = _get_release_context(request)
    finished_runs = Run.objects.filter(release=context["release"]).finished()  # type: ignore[misc]
    requested_ids = request.GET.getlist("run")
    readable_runs = list(finished_runs.readable_by(request.user).for_lists().order_by("-id"))
    runs = [run for run in readable_runs if not run.archived or str(run.pk) in requested_ids]
    requested_runs = [run for run in runs if str(run.pk) in requested_ids]
    selected_runs = (requested_runs or runs[:4])[:_MAX_COMPARED_RUNS][::-1]
    pair_indexes = get_usable_pair_indexes(selected_runs[0]) if selected_runs else []
    page = Paginator(pair_indexes, 20).get_page(request.GET.get("page"))
    context |= {
        "runs": [(run, run in selected_runs) for run in runs[::-1]],
        "page": page,
        "has_blinded_runs": finished_runs.trained_on_data_of(request.user).count() > len(readable_runs),
        "pairs": build_reply_comparison(selected_runs, page),
    }
    return render(request, "modeling/replies.html", context)


@project_view("can_manage")
def download_contexts(request: ProjectRequest, release_id: int) -> HttpResponse:
    release = _get_release_or_404(request, release_id)
    return build_attachment_response(
        export_test_contexts(release), f"release-{release.number}-contexts.jsonl", "application/jsonl"
    )


@project_view("can_manage")
def upload_reply_file(request: ProjectRequest, release_id: int) -> HttpResponse:
    release = _get_release_or_404(request, release_id)
    form = UploadForm(get_post_data(request), request.FILES or None)
    if form.is_valid():
        with capture_form_errors(form):
            run = upload_replies(release=release, user=request.user, **form.cleaned_data)
            return redirect("jobs:job", request.project.pk, run.job_id)
    return render(request, "modeling/upload.html", {"form": form, "release": release})
