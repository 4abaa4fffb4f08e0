"""An admin's decisions on one dialogue that are not verdicts."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.forms import WaiverForm
from annotation.review import gold, waivers
from duologue.accounts.access import ProjectRequest, project_view
from duologue.errors import BadInput


@require_POST
@project_view("can_manage")
def waive_rule(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(request.project.dialogues, pk=dialogue_id)
    form = WaiverForm(request.POST)
    try:
        if not form.is_valid():
            raise BadInput(_("Give a reason for the waiver."))
        waivers.waive_rule(access=request.access, dialogue=dialogue, **form.cleaned_data)
    except BadInput as error:
        messages.error(request, str(error))
    return redirect("annotation:dialogue", request.project.pk, dialogue_id)


@require_POST
@project_view("can_manage")
def set_gold(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(request.project.dialogues, pk=dialogue_id)
    gold.set_gold(access=request.access, dialogue=dialogue, is_gold=request.POST.get("gold") == "yes")
    return redirect("annotation:dialogue", request.project.pk, dialogue_id)
