"""The settings page, which links to every group of settings and takes them as a file, and the protocol's page."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from annotation.crowd.consent import render_consent
from annotation.models import ConsentText
from annotation.protocol_templates import TEMPLATE_LABELS
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.audit_formatting import format_audit_value
from duologue.accounts.locks import lock_on_post
from duologue.files.csv_export import build_attachment_response
from duologue.site.project_settings.documents import format_toml
from duologue.site.project_settings.forms import CrowdSettingsForm, ProtocolForm, SettingsFileForm, TeamRatesForm
from duologue.site.project_settings.services import apply_settings, export_settings, read_settings
from duologue.ui.forms import capture_form_errors, get_post_data


@project_view("can_manage")
def show_settings(request: ProjectRequest) -> HttpResponse:
    form = SettingsFileForm(get_post_data(request), request.FILES or None)
    changes = None
    if form.is_valid():
        with capture_form_errors(form):
            document, dry_run = form.read_document(), "apply" not in request.POST
            changes = apply_settings(project=request.project, document=document, actor=request.user, dry_run=dry_run)
            if not dry_run:
                messages.success(request, _("Settings changed: %(count)s") % {"count": len(changes)})
                return redirect("settings", request.project.pk)
            if form.cleaned_data["file"]:  # a browser does not send a file again
                form = SettingsFileForm({"text": format_toml(document)})
    rows = None if changes is None else [(key, format_audit_value(change)) for key, change in changes.items()]
    return render(request, "site/settings.html", {"form": form, "changes": rows})


@project_view("can_manage")
def download_settings(request: ProjectRequest) -> HttpResponse:
    content = format_toml(export_settings(request.project))
    return build_attachment_response(content, "settings.toml", "application/toml")


@project_view("can_manage")
@lock_on_post
def edit_protocol(request: ProjectRequest) -> HttpResponse:
    document = read_settings(request.project)
    is_template_form = "template" in request.POST
    form = ProtocolForm(
        None if is_template_form else get_post_data(request),
        document,
        can_name_endpoint=request.access.can_use_outside_services,
    )
    if is_template_form:
        apply_settings(project=request.project, document={"template": request.POST["template"]}, actor=request.user)
    elif form.is_valid():
        with form.capture_errors():
            apply_settings(project=request.project, document=form.get_document(), actor=request.user)
    if is_template_form or form.is_valid():
        messages.success(request, _("Saved. Rooms that are already open keep the rules they began with."))
        return redirect("protocol", request.project.pk)
    context = {"form": form, "templates": TEMPLATE_LABELS.items(), "template": document["template"]}
    return render(request, "site/protocol.html", context)


@project_view("can_manage")
@lock_on_post
def edit_crowd_settings(request: ProjectRequest) -> HttpResponse:
    form = CrowdSettingsForm(get_post_data(request), read_settings(request.project))
    if form.is_valid():
        with form.capture_errors():
            apply_settings(project=request.project, document=form.get_document(), actor=request.user)
            messages.success(request, _("Saved."))
            return redirect("crowd_settings", request.project.pk)
    return render(
        request, "site/crowd/settings.html", {"form": form, "built_in_consent": render_consent(ConsentText(), "")}
    )


@project_view("can_manage")
@lock_on_post
def edit_team_rates(request: ProjectRequest) -> HttpResponse:
    project = request.project
    form = TeamRatesForm(get_post_data(request), list(project.teams.all()), read_settings(project)["team_rates"])
    if form.is_valid():
        with capture_form_errors(form):
            apply_settings(project=project, document=form.get_document(), actor=request.user)
            messages.success(request, _("Saved."))
            return redirect("team_rates", project.pk)
    return render(request, "site/team_rates.html", {"form": form})
