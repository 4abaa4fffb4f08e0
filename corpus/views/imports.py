"""Uploading articles and corpora, and the filter's settings."""

from itertools import islice
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from corpus import jobs
from corpus.articles.importing import read_project_records
from corpus.articles.parsing import ArticleParser, ImportOptions
from corpus.formats import detect_corpus_format
from corpus.formats.base import CorpusDialogue
from corpus.forms import ArticlePreviewForm, CorpusPreviewForm, FilterForm, UploadForm
from corpus.models import ArticleSettings
from corpus.uploads import save_upload
from corpus.views.previews import PREVIEW_ROW_COUNT, bind_preview_form, handle_preview
from duologue.accounts.access import ProjectRequest, project_view
from duologue.files.limits import MAX_COLUMNS
from duologue.files.sources import Source
from duologue.jobs.views import get_previous_job_parameters, start_job
from duologue.ui.forms import get_post_data
from duologue.ui.pagination import paginate_items
from duologue.versions import EditConflict, compute_version


@project_view("can_manage")
def upload_files(request: ProjectRequest) -> HttpResponse:
    context: dict[str, Any] = {}
    for kind, route in (("articles", "corpus:preview"), ("corpus", "corpus:preview_corpus")):
        data = get_post_data(request, kind)
        form = context[f"{kind}_form"] = UploadForm(data, request.FILES if data else None, prefix=kind)
        if form.is_valid():
            upload = save_upload(project=request.project, files=form.cleaned_data["uploads"], user=request.user)
            return redirect(route, request.project.pk, upload.pk)
    context["page"] = paginate_items(
        request, request.project.imports.select_related("created_by", "team").order_by("-id")
    )
    return render(request, "corpus/upload.html", context)


@project_view("can_manage")
def preview_import(request: ProjectRequest, upload_id: int) -> HttpResponse:
    form = bind_preview_form(request, jobs.IMPORT_ARTICLES, ArticlePreviewForm)
    settings = ArticleSettings.get_for_project(request.project)
    form.list_topics(settings.build_taxonomy())

    def read_preview(files: list[Source]) -> dict[str, Any]:
        records = list(islice(read_project_records(settings, files), PREVIEW_ROW_COUNT))
        columns = list(dict.fromkeys(name for record in records for name in record.cells))
        form.add_column_fields(
            columns[:MAX_COLUMNS], next((record.columns for record in records if record.columns), {})
        )
        parser = ArticleParser(ImportOptions(**form.get_options()))
        rows = list(parser.parse(records))
        form.list_extra_keys(parser.metadata_collector.ignored_keys + list(form.get_options().get("keep_keys", ())))
        if not rows and len(records) <= 1:
            parser.validate_import()  # the file as a whole is unreadable
        return {"rows": rows, "errors": parser.errors}

    return handle_preview(request, upload_id, jobs.IMPORT_ARTICLES, form, read_preview)


@project_view("can_manage")
def preview_corpus(request: ProjectRequest, upload_id: int) -> HttpResponse:
    def read_preview(files: list[Source]) -> dict[str, Any]:
        corpus_format, data_files = detect_corpus_format(files)
        items = islice(corpus_format.read(data_files), PREVIEW_ROW_COUNT)
        return {
            "format": corpus_format.source or "Duologue",
            "dialogues": [item for item in items if isinstance(item, CorpusDialogue)],
        }

    form = bind_preview_form(request, jobs.IMPORT_CORPUS, CorpusPreviewForm)
    return handle_preview(request, upload_id, jobs.IMPORT_CORPUS, form, read_preview)


@require_POST
@project_view("can_manage")
def undo_import(request: ProjectRequest, import_id: int) -> HttpResponse:
    return start_job(request, jobs.UNDO_IMPORT, import_id=get_object_or_404(request.project.imports, pk=import_id).pk)


@project_view("can_manage")
def edit_filter_settings(request: ProjectRequest) -> HttpResponse:
    form = FilterForm(get_post_data(request), instance=ArticleSettings.get_for_project(request.project))
    preview = get_previous_job_parameters(request, jobs.PREVIEW_FILTER)
    form.prefill_changes(preview.get("changes", {}), preview.get("version", {}))
    version = compute_version(form.instance.get_values([*form.Meta.fields, "aliases"]))
    if not form.is_valid():
        return render(request, "corpus/filter.html", {"form": form})
    return start_job(request, jobs.PREVIEW_FILTER, changes=form.get_changes(), version=version)


@require_POST
@project_view("can_manage")
def apply_filter(request: ProjectRequest, job_id: int) -> HttpResponse:
    preview_job = get_object_or_404(request.project.jobs, pk=job_id, kind=jobs.PREVIEW_FILTER.name)
    changes = preview_job.parameters["changes"]
    version = preview_job.parameters.get("version", {})
    try:
        ArticleSettings.get_for_project(request.project).check_changes(changes, version)
    except EditConflict as conflict:
        messages.error(request, str(conflict))
        return redirect(reverse("corpus:filter", args=[request.project.pk], query={"tried": job_id}))
    return start_job(request, jobs.APPLY_FILTER, changes=changes, version=version)
