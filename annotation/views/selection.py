"""What an admin does with the dialogues that the list shows, or with those ticked in it."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation import jobs
from annotation.forms import SelectionForm
from corpus import subsets
from corpus.jobs import EXPORT_DIALOGUES
from duologue.accounts.access import ProjectRequest, project_view
from duologue.errors import BadInput
from duologue.jobs.views import start_job
from duologue.tracker import Tracker


def _apply_action(request: ProjectRequest, parameters: dict[str, str]) -> HttpResponse | None:
    project = request.project
    form = SelectionForm(request.POST)
    if not form.is_valid():
        raise BadInput(next(iter(form.errors.values()))[0])
    action, name = form.cleaned_data["action"], form.cleaned_data["name"]
    if action == "save":
        subsets.save_subset(project=project, name=name, parameters=parameters)
        messages.success(request, _("Saved."))
        return None
    if action == "delete":
        project.subsets.filter(name=name).delete()
        return None
    dialogues = subsets.filter_dialogues(project, {} if form.cleaned_data["dialogues"] else parameters)
    if form.cleaned_data["dialogues"]:
        dialogues = dialogues.filter(id__in=form.cleaned_data["dialogues"])
    dialogue_ids = sorted(dialogues.values_list("id", flat=True))
    if action in ("reopen", "export"):
        return start_job(
            request, jobs.REOPEN_DIALOGUES if action == "reopen" else EXPORT_DIALOGUES, dialogue_ids=dialogue_ids
        )
    count = subsets.set_tag(
        project=project, dialogue_ids=dialogue_ids, name=name, is_set=action == "tag", tracker=Tracker()
    )
    messages.success(request, _("Dialogues changed: %(count)s") % {"count": f"{count:,}"})
    return None


@require_POST
@project_view("can_manage")
def apply_to_selection(request: ProjectRequest) -> HttpResponse:
    """The query string has the list's filters."""
    parameters = {key: value for key, value in request.GET.dict().items() if value and key != "page"}
    try:
        if response := _apply_action(request, parameters):
            return response
    except BadInput as error:
        messages.error(request, str(error))
    return redirect(reverse("corpus:dialogues", args=[request.project.pk], query=parameters))
