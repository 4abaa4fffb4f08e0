from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.translation import gettext as _

from corpus.forms import RankingForm
from corpus.reports import charts, tables
from corpus.reports.chart_files import build_chart_response
from corpus.reports.exports import build_export_response
from corpus.reports.groups import GROUPING_LABELS
from corpus.reports.ranking import RANKINGS, rank_dialogues
from corpus.reports.report_cache import ReportScope, get_figures_or_job, get_report_or_job
from duologue.accounts.access import ProjectRequest, get_access, get_administered_projects, project_view
from duologue.errors import BadInput
from duologue.jobs.models import Job

_WIDE_TABLES = ("statistics", "groups", "questionnaire")


def _get_requested_scope(request: ProjectRequest) -> ReportScope:
    project = request.project
    number, subset_id = request.GET.get("release", "")[:9], request.GET.get("subset", "")[:18]
    if number.isdecimal():
        return ReportScope(project, get_object_or_404(project.releases.defer("revision_ids"), number=number))
    return ReportScope(
        project, subset=get_object_or_404(project.subsets, pk=subset_id) if subset_id.isdecimal() else None
    )


def _render_counting_page(request: ProjectRequest, job: Job) -> HttpResponse:
    return render(request, "corpus/counting.html", {"job": job}, status=202)


@project_view("can_manage")
def show_report(request: ProjectRequest) -> HttpResponse:
    project, release, subset = scope = _get_requested_scope(request)
    group_by = request.GET.get("group_by")
    data = get_report_or_job(scope, request.user, group_by if group_by in GROUPING_LABELS else None)
    if isinstance(data, Job):
        return _render_counting_page(request, data)
    scope_name = _("Release %(number)s") % {"number": release.number} if release else subset and subset.name
    table_list = tables.build_report_tables(f"{project.name} · {scope_name}" if scope_name else project.name, data)
    query = f"?release={release.number}&" if release else f"?subset={subset.pk}&" if subset else "?"
    ranking_url = reverse("corpus:ranking", args=[project.pk]) + query
    chart_list = charts.build_charts(data, ranking_url) if data["topics"] else []
    if "chart" in request.GET:
        return build_chart_response(chart_list, request.GET["chart"], request.GET.get("format", ""))
    context = {
        "release": release,
        "subset": subset,
        "subsets": project.subsets.all(),
        "numbers": project.releases.order_by("-number").values_list("number", flat=True)[:12],
        "wide_tables": [table for table in table_list if table.name in _WIDE_TABLES],
        "tables": [table for table in table_list if table.name not in _WIDE_TABLES],
        "charts": chart_list,
        "has_model_writers": "written_by" in data,
        "behind": ranking_url,
    }
    return build_export_response(request, "report", data, table_list) or render(request, "corpus/report.html", context)


@project_view("can_manage")
def show_ranking(request: ProjectRequest) -> HttpResponse:
    form = RankingForm({"by": "copied", **request.GET.dict()})
    if not form.is_valid():
        raise BadInput(_("This address is not one that the report links to."))
    figures = get_figures_or_job(_get_requested_scope(request), request.user)
    if isinstance(figures, Job):
        return _render_counting_page(request, figures)
    by, low, below = (form.cleaned_data[name] for name in ("by", "low", "below"))
    measures = figures.get_measures()
    indices = rank_dialogues(measures, by, low=low or 0, below=below, topic=request.GET.get("topic"))
    page = Paginator(indices, 50).get_page(request.GET.get("page"))
    page_measures = measures[list(page)][["id", by, "likest"]].tolist()
    dialogue_ids = [dialogue_id for dialogue_id, *_rest in page_measures]
    dialogues = request.project.dialogues.select_related("article").in_bulk(dialogue_ids)
    rows = [
        {
            "id": dialogue_id,
            "value": value,
            "likest": nearest_id if by == "alike" else None,
            "dialogue": dialogues[dialogue_id],
        }
        for dialogue_id, value, nearest_id in page_measures
    ]
    context = {"page": page, "rows": rows, "by": by, "rankings": RANKINGS}
    return render(request, "corpus/ranking.html", context)


@project_view("can_manage")
def compare_projects(request: ProjectRequest) -> HttpResponse:
    """Offers only the projects that the user is an admin of."""
    accesses = (get_access(project.pk, request.user) for project in get_administered_projects(request.user))
    managed = [access for access in accesses if access]
    selected_ids = request.GET.getlist("with")
    selected = [
        access for access in managed if access.project == request.project or str(access.project.pk) in selected_ids
    ]
    reports = []
    for access in selected:
        report = get_report_or_job(ReportScope(access.project), request.user)
        if isinstance(report, Job):
            return _render_counting_page(request, report)
        reports.append((access.project.name, report))
    data, table_list = tables.build_comparison(dict(reports), with_paper="paper" in request.GET)
    context = {
        "tables": table_list,
        "others": [(access.project, access in selected) for access in managed if access.project != request.project],
    }
    return build_export_response(request, "comparison", data, table_list) or render(
        request, "corpus/compare.html", context
    )
