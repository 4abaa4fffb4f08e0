"""An admin's pages: rooms, rules and guidelines."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation import guidelines, jobs
from annotation.forms import GuidelinesForm, RoomSettingsForm
from annotation.models import Room, RoomSettings
from annotation.rooms.deadlines import close_room
from annotation.rooms.queries import get_visible_rooms
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.audit import save_settings
from duologue.accounts.locks import lock_on_post
from duologue.jobs.views import get_previous_job_parameters, start_job
from duologue.ui.forms import get_post_data
from duologue.ui.pagination import paginate_items
from duologue.versions import compute_version, get_edited_values


@project_view("can_manage")
def list_rooms(request: ProjectRequest) -> HttpResponse:
    phase = request.GET.get("phase", "")
    queryset = (
        get_visible_rooms(request.access)
        .select_related("article", "stopped_by", "abandoned_by", "model_seat")
        .prefetch_related("seats__user")
    )
    if phase in Room.Phase.values:
        queryset = queryset.filter(phase=phase)
    context = {"page": paginate_items(request, queryset.order_by("-id")), "phases": Room.Phase.choices, "phase": phase}
    return render(request, "annotation/rooms.html", context)


@require_POST
@project_view("can_manage")
def close_live_room(request: ProjectRequest, room_id: int) -> HttpResponse:
    close_room(get_object_or_404(request.project.rooms, pk=room_id))
    return redirect("annotation:rooms", request.project.pk)


@project_view("can_manage")
@lock_on_post
def edit_rules(request: ProjectRequest) -> HttpResponse:
    form = RoomSettingsForm(get_post_data(request), instance=RoomSettings.get_for_project(request.project))
    trial = get_previous_job_parameters(request, jobs.TRY_RULES)
    trial_version = trial.get("version", form.version)
    form.prefill(get_edited_values(trial_version, trial.get("settings", {})), trial_version)
    if not form.is_valid():
        return render(request, "annotation/rules.html", {"form": form})
    if "try" in request.POST:
        return start_job(
            request, jobs.TRY_RULES, settings=form.cleaned_data, version=compute_version(form.stored_values)
        )
    save_settings(form.instance, list(form.fields), request.user)
    messages.success(request, _("Saved. Rooms that are already open keep the rules they began with."))
    return redirect("annotation:rules", request.project.pk)


@project_view("can_manage")
@lock_on_post
def edit_guidelines(request: ProjectRequest) -> HttpResponse:
    form = GuidelinesForm(get_post_data(request), texts=guidelines.get_guidelines_texts(request.project))
    if not form.is_valid():
        placeholders = [(name, RoomSettingsForm.base_fields[name].label) for name in guidelines.PLACEHOLDERS]
        return render(request, "annotation/edit_guidelines.html", {"form": form, "placeholders": placeholders})
    guidelines.publish_guidelines(project=request.project, user=request.user, texts=form.cleaned_data)
    return redirect("annotation:guidelines", request.project.pk)
