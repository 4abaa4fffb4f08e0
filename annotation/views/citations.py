"""Citations on a stored dialogue's page."""

from typing import Any

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.forms import CitationForm
from annotation.rework.citations import correct_citations, get_correctable_speakers
from corpus.dialogues.grounding import get_groundings
from corpus.dialogues.queries import get_visible_dialogues
from corpus.models import Dialogue
from duologue.accounts.access import Access, ProjectRequest, project_view
from duologue.errors import BadInput

_MAX_QUOTE_LENGTH = 150


def get_quoted_groundings(dialogue: Dialogue) -> list[dict[str, Any]]:
    text = dialogue.article.text
    return [
        {**row, "quotes": [text[start : min(end, start + _MAX_QUOTE_LENGTH)] for start, end in row["citations"]]}
        for row in get_groundings(dialogue.revision)
    ]


def build_script_data(access: Access, dialogue: Dialogue, groundings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    speakers = get_correctable_speakers(access, dialogue)
    return [
        {
            "citations": row["citations"],
            "source": row["citation_source"],
            "isEditable": utterance["speaker"] in speakers,
        }
        for row, utterance in zip(groundings, dialogue.revision.utterances, strict=False)
    ]


@require_POST
@project_view("is_member")
def save_citations(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(get_visible_dialogues(request.access), pk=dialogue_id, article__length__gt=0)
    form = CitationForm(request.POST)
    try:
        if not form.is_valid():
            raise BadInput(_("The server did not understand this. Reload the page."))
        correct_citations(access=request.access, dialogue=dialogue, **form.cleaned_data)
    except BadInput as error:
        return JsonResponse({"error": str(error)}, status=400)
    grounding = get_quoted_groundings(dialogue)[form.cleaned_data["utterance"]]
    return JsonResponse({"html": render_to_string("annotation/_citations.html", {"grounding": grounding})})
