from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from corpus import jobs
from corpus.dialogues.queries import get_corpus_counts
from corpus.models import DatasetCard, Split
from corpus.releases.forms import CardForm, PublishForm, ReleaseForm, read_release_choices
from corpus.releases.publishing import check_not_withdrawn, get_config_name
from corpus.uploads import stream_export
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.audit import Action
from duologue.accounts.locks import lock_on_post
from duologue.files import storage
from duologue.jobs.views import start_job
from duologue.ui.forms import get_post_data


@project_view("can_manage")
def list_releases(request: ProjectRequest) -> HttpResponse:
    releases = request.project.releases.defer("revision_ids").order_by("-number")
    initial = read_release_choices(releases[0].manifest) if releases else {}
    initial["subset"] = request.GET.get("subset")
    form = ReleaseForm(get_post_data(request), project=request.project, initial=initial)
    if form.is_valid():
        return start_job(request, jobs.CREATE_RELEASE, **form.cleaned_data)
    total = get_corpus_counts(request.project)["total"]
    context = {"form": form, "total": total, "missing": max(len(Split) - total["articles"], 0), "releases": releases}
    return render(request, "corpus/releases.html", context)


@project_view("can_manage")
def download_release(request: ProjectRequest, release_id: int) -> StreamingHttpResponse:
    release = get_object_or_404(request.project.releases, pk=release_id)
    return storage.stream_stored_zip(release.key, release.filename)


@project_view("can_manage")
def download_export(request: ProjectRequest, export_id: int) -> StreamingHttpResponse:
    return stream_export(request.project, export_id)


@project_view("can_manage")
@lock_on_post
def edit_card(request: ProjectRequest) -> HttpResponse:
    form = CardForm(get_post_data(request), instance=DatasetCard.get_for_project(request.project.pk))
    if not form.is_valid():
        return render(request, "corpus/card.html", {"form": form})
    form.save()
    messages.success(request, _("Saved."))
    return redirect("corpus:releases", request.project.pk)


@project_view("can_use_outside_services")
def publish_release(request: ProjectRequest, release_id: int) -> HttpResponse:
    release = get_object_or_404(request.project.releases.defer("revision_ids"), pk=release_id)
    last_entry = request.project.audit.filter(action=Action.PUBLISHED).last()
    initial = {"config": get_config_name(request.project.name), "repo_id": last_entry and last_entry.subject}
    form = PublishForm(get_post_data(request), initial=initial)
    if form.is_valid():
        check_not_withdrawn(release)
        return start_job(request, jobs.PUBLISH_RELEASE, release_id=release_id, **form.cleaned_data)
    return render(request, "corpus/publish.html", {"form": form, "release": release, "hub_url": settings.HUB_URL})
