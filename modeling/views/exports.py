from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from corpus.releases.chat import get_article_warning
from duologue.accounts.access import ProjectRequest, project_view
from duologue.ui.forms import capture_form_errors, get_post_data
from modeling.exports import start_export
from modeling.forms import ExportForm


@project_view("can_manage")
def export_release(request: ProjectRequest, release_id: int) -> HttpResponse:
    release = get_object_or_404(request.project.releases.defer("revision_ids"), pk=release_id)
    form = ExportForm(get_post_data(request))
    warning = ""
    if form.is_valid():
        format_name, options = form.cleaned_data["format_name"], form.get_chat_options()
        warning = get_article_warning(release.manifest, options) if format_name == "chat" else ""
        if not warning or form.cleaned_data["without_article"]:
            with capture_form_errors(form):
                job = start_export(release=release, user=request.user, format_name=format_name, options=options)
                return redirect("jobs:job", request.project.pk, job.pk)
    return render(request, "modeling/export.html", {"form": form, "release": release, "warning": warning})
