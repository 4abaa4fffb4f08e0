from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.eligibility import WorkBlocker, get_work_blocker
from annotation.models import Draft
from annotation.review.drafts import get_draft, get_draft_content
from annotation.review.submission import get_dialogue_rules, get_violations
from annotation.rework import editing
from annotation.rules import Violation
from corpus.article_visibility import redact_article
from corpus.availability import is_article_usable
from corpus.dialogues.queries import get_authored_dialogues
from corpus.models import Dialogue
from corpus.models.protocols import get_protocol
from duologue.accounts.access import ProjectRequest, project_view
from duologue.errors import BadInput
from duologue.text.sentences import find_sentence_spans
from duologue.ui.versioned_forms import read_version
from duologue.versions import EditConflict, Version, compute_version, get_edited_values


def _parse_int_field(data: QueryDict, key: str) -> int:
    value = data.get(key, "")
    return int(value[:9]) if value.isdecimal() else 0


def _handle_post(
    request: ProjectRequest, dialogue: Dialogue, changed_fields: dict[str, str], version: Version
) -> HttpResponse:
    """Saves the `changed_fields`, then runs the action of the submit button."""
    data = request.POST
    arguments: dict[str, Any] = {"dialogue": dialogue, "user": request.user}
    if changed_fields:
        texts = {key.removeprefix("text_"): text for key, text in changed_fields.items() if key.startswith("text_")}
        editing.edit_draft(**arguments, texts=texts, scenario=changed_fields.get("scenario"), version=version)
    if "delete" in data:
        editing.delete_exchange(**arguments, key=str(data["delete"]))
    elif "claim" in data:
        editing.claim_mention(
            **arguments, key=data.get("claimed_key", ""), sentence_index=_parse_int_field(data, "claimed_sentence")
        )
    elif "start_over" in data:
        editing.reset_draft(**arguments)
    elif "reopen_room" in data:
        editing.reopen_room(**arguments)
        return redirect("annotation:work", request.project.pk)
    elif "confirm" in data:
        editing.confirm_draft(**arguments, version=_parse_int_field(data, "version") + bool(changed_fields))
    messages.success(request, _("Sent to review again.") if dialogue.state == Dialogue.State.PENDING else _("Saved."))
    return redirect("annotation:rework", request.project.pk, dialogue.pk)


@project_view("can_annotate")
def rework_dialogue(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(get_authored_dialogues(request.project, request.user), pk=dialogue_id)
    speaker = editing.get_author_speaker(dialogue, request.user)
    version = read_version(request.POST, editing.get_draft_fields(get_draft(dialogue)))
    posted_fields = {name: text.replace("\r\n", "\n") for name, text in request.POST.dict().items()}
    changed_fields = get_edited_values(version, posted_fields)
    error_message = ""
    if not speaker:
        raise Http404
    if request.method == "POST":
        try:
            return _handle_post(request, dialogue, changed_fields, version)
        except EditConflict as conflict:
            error_message = f"{conflict} {_('Save again to replace it.')}"
        except BadInput as error:
            error_message = str(error)
    elif dialogue.state != Dialogue.State.RETURNED:
        return redirect("annotation:dialogue", request.project.pk, dialogue_id)
    elif get_work_blocker(request.project.pk, request.user.pk) == WorkBlocker.GUIDELINES_UNREAD:
        return redirect("annotation:guidelines", request.project.pk)
    elif not is_article_usable(dialogue.article):
        return redirect("annotation:dialogue", request.project.pk, dialogue_id)
    draft = get_draft(dialogue)
    protocol = get_protocol(dialogue)
    article = redact_article(dialogue.article, protocol.get_speaker(speaker).article_visibility)
    article_text = article.full_text
    verdicts = list(dialogue.revision.verdicts.filter(in_force=True))
    rows = _build_utterance_rows(dialogue, draft, verdicts, changed_fields)
    for row in rows:
        row["is_editable"] = row["speaker"] in editing.get_editable_speakers(dialogue, speaker)
        if not protocol.get_speaker(speaker).sees_article:
            row |= {"spans": [], "article_spans": []}
    rendered_fields = editing.get_draft_fields(draft)
    violations = get_violations(dialogue, get_draft_content(draft))
    context = {
        "dialogue": dialogue,
        "article": article,
        "protocol": protocol,
        "config": protocol.get_speaker(speaker),
        "draft": draft,
        "form_version": compute_version(rendered_fields),
        "scenario": changed_fields.get("scenario", draft.scenario),
        "speaker": speaker,
        "rows": rows,
        "orphans": [text for key, text in changed_fields.items() if key not in rendered_fields],
        "verdicts": verdicts,
        "broken": list(dict.fromkeys(violation.rule for violation in violations)),
        "is_scenario_copied": Violation("repetition") in violations,
        "article_spans": [span for row in rows for span in row["article_spans"]],
        "sentences": [article_text[start:end] for start, end in find_sentence_spans(article_text)],
        "room": editing.get_reopened_room(dialogue),
        "refusal": error_message,
    }
    return render(request, "annotation/rework.html", context)


def _build_utterance_rows(
    dialogue: Dialogue, draft: Draft, verdicts: list[Any], changed_fields: dict[str, str]
) -> list[dict[str, Any]]:
    rules = get_dialogue_rules(dialogue)
    rows = []
    original_texts = {record["key"]: record["text"] for record in dialogue.revision.records}
    for utterance in draft.utterances:
        text, is_checked = utterance["text"], rules.applies("repetition", utterance["speaker"])
        utterance_spans, article_spans = (is_checked and rules.find_copied_spans(text, rules.tokenize(text))) or (
            [],
            [],
        )
        row = {
            "typed": changed_fields.get(f"text_{utterance['key']}", utterance["text"]),
            "is_edited": original_texts.get(utterance["key"]) != utterance["text"],
            "notes": [verdict.notes[utterance["key"]] for verdict in verdicts if utterance["key"] in verdict.notes],
            "spans": [(*span, "copied") for span in utterance_spans],
            "article_spans": [(*span, "copied") for span in article_spans],
        }
        rows.append(utterance | row)
    return rows


@require_POST
@project_view("can_manage")
def reassign_dialogue(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(request.project.dialogues, pk=dialogue_id)
    assignee = request.project.memberships.filter(user=_parse_int_field(request.POST, "to")).first()
    if assignee is None:
        raise BadInput(_("Choose who takes the work over."))
    editing.reassign_speaker(
        access=request.access,
        dialogue=dialogue,
        speaker=request.POST.get("speaker", "")[:1].strip("\0"),
        assignee=assignee,
    )
    messages.success(request, _("Saved."))
    return redirect("annotation:dialogue", request.project.pk, dialogue_id)
