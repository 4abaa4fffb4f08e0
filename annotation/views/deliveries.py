from itertools import islice
from typing import Any

from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from annotation import jobs
from annotation.forms import DeliveryPreviewForm, ReservationForm
from annotation.review.delivery_files import iter_dialogues, read_header
from annotation.templatetags.annotation import failure_rows
from corpus.articles.reservations import summarize_reservations
from corpus.forms import UploadForm
from corpus.models import Dialogue, Import, Revision, Verdict
from corpus.uploads import save_upload
from corpus.views.previews import PREVIEW_ROW_COUNT, bind_preview_form, handle_preview
from duologue.accounts.access import ProjectRequest, project_view
from duologue.files.csv_export import build_csv_response
from duologue.files.sources import Source
from duologue.jobs.models import Job
from duologue.jobs.services import get_visible_jobs
from duologue.ui.forms import get_post_data
from duologue.ui.pagination import paginate_items

_PREVIEW_TABLE_ROWS = 1_000


@project_view("can_oversee")
def upload_delivery(request: ProjectRequest) -> HttpResponse:
    access = request.access
    form = UploadForm(get_post_data(request), request.FILES or None)
    if form.is_valid():
        upload = save_upload(project=request.project, files=form.cleaned_data["uploads"], user=request.user)
        return redirect("annotation:preview_delivery", request.project.pk, upload.pk)
    records = request.project.imports.filter(kind=Import.Kind.DELIVERY).select_related("team").order_by("-id")
    import_jobs = get_visible_jobs(access).filter(kind=jobs.IMPORT_DELIVERY.name).defer("result").order_by("-id")
    context = {
        "form": form,
        "page": paginate_items(request, records if access.can_manage else records.filter(team=access.team_id)),
        "reservations": [
            row for row in summarize_reservations(request.project) if access.can_manage or row["team"] == access.team_id
        ],
        "reservation_form": access.can_manage
        and request.project.teams.exists()
        and ReservationForm(None, project=request.project),
        "active_jobs": import_jobs.filter(state__in=Job.ACTIVE),
    }
    return render(request, "annotation/deliveries.html", context)


@project_view("can_oversee")
def preview_delivery(request: ProjectRequest, upload_id: int) -> HttpResponse:
    access = request.access
    form = bind_preview_form(request, jobs.IMPORT_DELIVERY, DeliveryPreviewForm)
    if access.can_manage:
        form.add_team_field(request.project)

    def read_preview(files: list[Source]) -> dict[str, Any]:
        form.add_column_fields(*read_header(files))
        return {
            "dialogues": list(islice(iter_dialogues(files, form.get_columns(), _PREVIEW_TABLE_ROWS), PREVIEW_ROW_COUNT))
        }

    def get_parameters(options: dict[str, Any]) -> dict[str, Any]:
        team = options.pop("team", None)
        team_name = options.pop("new_team", "")
        team_id = (team and team.pk) if access.can_manage else access.team_id
        return {"team_id": team_id, "team_name": team_name, "options": options}

    return handle_preview(request, upload_id, jobs.IMPORT_DELIVERY, form, read_preview, get_parameters)


@project_view("can_oversee")
def download_failures(request: ProjectRequest, job_id: int) -> HttpResponse:
    job = get_object_or_404(
        get_visible_jobs(request.access), pk=job_id, kind=jobs.IMPORT_DELIVERY.name, state=Job.State.DONE
    )
    return build_csv_response([_get_csv_header(), *failure_rows(job.result or {})], f"delivery-{job.pk}-failures.csv")


@project_view("can_oversee")
def download_returned_dialogues(request: ProjectRequest) -> HttpResponse:
    """Exports as CSV the delivered dialogues in state RETURNED, whether by a rule, a reviewer or a batch."""
    dialogues = request.project.dialogues.filter(state=Dialogue.State.RETURNED, origin=Dialogue.Origin.DELIVERY)
    if not request.access.can_manage:
        dialogues = dialogues.filter(team=request.access.team_id)
    revisions = Revision.objects.defer("transcript").prefetch_related("verdicts")
    dialogues = dialogues.select_related("team").prefetch_related(Prefetch("revisions", revisions))
    rows: list[tuple[object, ...]] = []
    for dialogue in dialogues.order_by("id").iterator(500):
        result = {
            "id": dialogue.original_id,
            "status": dialogue.state,
            "violations": dialogue.revision.violations or [],
        }
        causes: list[tuple[object, ...]] = [row[2:] for row in failure_rows({"dialogues": [result]})]
        keys = dialogue.revision.utterance_keys or map(str, range(dialogue.utterance_count))
        number_by_key = {key: number for number, key in enumerate(keys, 1)}
        for verdict in _get_latest_verdicts(dialogue):
            causes += [("", cause) for cause in (*verdict.get_reason_labels(), verdict.comment) if cause]
            causes += [(number_by_key.get(key, ""), note) for key, note in verdict.notes.items()]
        rows += [(dialogue.original_id, _("Returned"), *cause, str(dialogue.team or "")) for cause in causes]
    return build_csv_response([[*_get_csv_header(), _("Team")], *rows], "returned.csv")


def _get_latest_verdicts(dialogue: Dialogue) -> list[Verdict]:
    """The verdicts in force on the last revision that has any. A correction that fails a rule gets none."""
    for revision in sorted(dialogue.revisions.all(), key=lambda revision: -revision.number):
        if verdicts := [verdict for verdict in revision.verdicts.all() if verdict.in_force]:
            return verdicts
    return []


def _get_csv_header() -> list[str]:
    return ["id", _("Status"), _("Utterance"), _("Cause")]
