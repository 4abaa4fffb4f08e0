"""The page between an upload and its import: options, and the first rows as they would be stored."""

from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render

from corpus.formats.base import list_extra_keys
from corpus.forms import PreviewForm
from corpus.uploads import get_upload_sources
from duologue.accounts.access import ProjectRequest
from duologue.errors import BadInput
from duologue.files.sources import Source, apply_encoding, expand_archives, get_used_encodings
from duologue.jobs.kinds import JobKind
from duologue.jobs.views import get_previous_job_parameters, start_job
from duologue.ui.forms import get_post_data

PREVIEW_ROW_COUNT = 6


def bind_preview_form[F: PreviewForm](request: ProjectRequest, kind: JobKind, form_class: type[F]) -> F:
    """With `?tried=`, the form has the options of that job."""
    previous = get_previous_job_parameters(request, kind)
    if previous and request.method == "GET" and "encoding" not in request.GET:
        team_data = {"team": previous.get("team_id"), "new_team": previous.get("team_name")}
        return form_class(form_class.build_data(previous.get("options", {})) | team_data)
    return form_class(get_post_data(request) or request.GET)


def handle_preview(
    request: ProjectRequest,
    upload_id: int,
    kind: JobKind,
    form: PreviewForm,
    read_preview: Callable[[list[Source]], dict[str, Any]],
    get_parameters: Callable[[dict[str, Any]], dict[str, Any]] = lambda options: {"options": options},
) -> HttpResponse:
    """`read_preview` adds the form's column fields, and returns the template's context."""
    uploads = request.project.uploads.all()
    upload = (
        (uploads if request.access.can_manage else uploads.filter(created_by=request.user)).filter(pk=upload_id).first()
    )
    if upload is None:
        raise Http404
    context: dict[str, Any] = {"upload": upload, "form": form}
    try:
        with expand_archives(apply_encoding(get_upload_sources(upload), form.data.get("encoding", ""))) as files:
            context |= read_preview(files) | {"encoding": get_used_encodings(files)}
        if "dialogues" in context:
            form.list_extra_keys(list_extra_keys(context["dialogues"]))
    except BadInput as error:
        context["refusal"] = str(error)
    if request.method == "POST" and form.is_valid() and "refusal" not in context:
        options = form.get_options() | {"dry_run": "dry_run" in request.POST}
        return start_job(request, kind, upload_id=upload.pk, **get_parameters(options))
    return render(request, "corpus/preview.html", context)
