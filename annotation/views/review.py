"""The review page, reopening of verdicts and withdrawal of articles."""

import json
import time
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.forms import VerdictForm
from annotation.models import GoldRevision, ReviewSettings
from annotation.review import gold, verdicts
from annotation.review.diff import diff_revisions
from annotation.review.highlights import build_highlights
from annotation.review.queue import claim_next_dialogue
from annotation.review.waivers import get_waivable_rules
from annotation.rework import reopening
from annotation.rework.editing import get_author_speaker
from annotation.views.citations import build_script_data, get_quoted_groundings
from corpus.article_visibility import get_visible_article
from corpus.availability import is_article_usable
from corpus.dialogues import withdrawal
from corpus.dialogues.masking import flag_personal_data
from corpus.dialogues.queries import get_containing_release_numbers, get_visible_dialogues
from corpus.dialogues.waiting import count_by_wait_reason, get_wait_reasons
from corpus.filters import exclude_hidden_dialogues
from corpus.models import Dialogue, Flag, Subset
from corpus.models.protocols import get_protocol
from corpus.protocols import SPEAKERS
from duologue.accounts.access import Access, ProjectRequest, project_view
from duologue.tracker import Tracker
from duologue.ui.forms import capture_form_errors, get_post_data


@project_view("can_review")
def review_next_dialogue(request: ProjectRequest) -> HttpResponse:
    subset_id = request.GET.get("subset", "")[:18]
    request.session["review_subset"] = int(subset_id) if subset_id.isdecimal() else None
    if response := _redirect_to_next_dialogue(request):
        return response
    if _get_review_subset(request):
        messages.success(request, _("Nothing in that subset awaits your review."))
        return redirect("corpus:dialogues", request.project.pk)
    context = {"waiting": count_by_wait_reason(request.project.pk, request.project.dialogues.all())}
    return render(request, "annotation/nothing_to_review.html", context)


def _get_review_subset(request: ProjectRequest) -> Subset | None:
    subset_id = request.session.get("review_subset")
    return request.project.subsets.filter(pk=subset_id).first() if subset_id else None


def _redirect_after_verdict(request: ProjectRequest) -> HttpResponse:
    subset = _get_review_subset(request)
    url = reverse("annotation:review", args=[request.project.pk], query={"subset": subset.pk} if subset else None)
    return _redirect_to_next_dialogue(request) or redirect(url)


def _redirect_to_next_dialogue(request: ProjectRequest) -> HttpResponse | None:
    dialogue_id = gold.assign_gold_dialogue(request.access) or claim_next_dialogue(
        request.access, _get_review_subset(request)
    )
    return redirect("annotation:dialogue", request.project.pk, dialogue_id) if dialogue_id else None


@project_view("is_member")
def show_dialogue(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    access = request.access
    settings = ReviewSettings.get_for_project(request.project.pk)
    dialogues = exclude_hidden_dialogues(get_visible_dialogues(access), access, is_review_page=True)
    dialogue = get_object_or_404(dialogues.select_related("article", "project"), pk=dialogue_id)
    form = VerdictForm(get_post_data(request), settings=settings, protocol=get_protocol(dialogue))
    gold_answer = gold.get_open_answer(access, dialogue) if dialogue.state in gold.DECIDED_STATES else None
    if gold_answer and form.is_valid():
        with capture_form_errors(form):
            data = form.cleaned_data
            verdicts.validate_verdict(
                dialogue, settings, data["decision"], data["reasons"], data["comment"], form.notes
            )
            gold_answer.decision = data["decision"]
            gold_answer.save(update_fields=["decision"])
            request.session.pop("last_reviewed", None)
            return _redirect_after_verdict(request)
    elif access.can_review and form.is_valid():
        with capture_form_errors(form):
            verdicts.submit_verdict(access=access, dialogue=dialogue, **form.get_arguments())
            request.session["last_reviewed"] = [request.project.pk, dialogue.pk]
            return _redirect_after_verdict(request)
    revision = dialogue.revision
    if access.can_review and dialogue.origin == Dialogue.Origin.CORPUS:  # the others were scanned on submission
        flag_personal_data([revision.pk], dialogue.project_id, Tracker())
    article = get_visible_article(access, dialogue.article)
    shows_article = article is dialogue.article
    highlights = build_highlights(dialogue, shows_article=shows_article)
    visible_verdicts = [] if gold_answer else verdicts.get_visible_verdicts(access, dialogue)
    current_verdicts = [
        verdict
        for verdict in visible_verdicts
        if verdict.revision_id == revision.pk and verdict.review_round == dialogue.review_round
    ]
    is_to_settle = dialogue.state == Dialogue.State.DISPUTED and not form.is_bound
    proposed_edits = {key: text for row in current_verdicts if is_to_settle for key, text in (row.edits or {}).items()}
    posted_notes, posted_edits, posted_labels = form.notes, *map(form.get_utterance_values, ("edit", "label"))
    for index, utterance in enumerate(highlights.utterances):
        key = utterance["key"]
        utterance["notes"] = [verdict.notes[key] for verdict in current_verdicts if key in verdict.notes]
        utterance["typed_note"] = posted_notes.get(str(index), "")
        utterance["typed_edit"] = posted_edits.get(str(index), proposed_edits.get(key))
        utterance["chosen_label"] = posted_labels.get(str(index))
        utterance["labels"] = [
            verdict.labels[key] for verdict in visible_verdicts if verdict.labels and key in verdict.labels
        ]
    groundings = get_quoted_groundings(dialogue) if shows_article else []
    for utterance, grounding in zip(highlights.utterances, groundings, strict=False):
        utterance["grounding"] = grounding
    previous_revision = verdicts.get_last_read_revision(dialogue) if revision.number > 1 else None
    can_give_verdict = verdicts.can_submit_verdict(access, dialogue)
    context = {
        "dialogue": dialogue,
        "article": article,
        **_build_protocol_context(access, dialogue, shows_article=shows_article),
        "shown": highlights,
        "groundings": build_script_data(access, dialogue, groundings),
        "verdicts": visible_verdicts,
        "changes": list(diff_revisions(previous_revision, revision)) if previous_revision else None,
        "flags": _build_flag_rows(dialogue) if access.can_review and shows_article else [],
        "form": form,
        "may_judge": can_give_verdict,
        "return_discards": can_give_verdict and verdicts.has_reached_return_limit(dialogue, settings),
        "waits_for": get_wait_reasons(dialogue.project_id, [dialogue]).get(dialogue.pk),
        "may_reopen": reopening.can_reopen_verdict(access, dialogue),
        "may_rework": dialogue.state == Dialogue.State.RETURNED
        and access.can_annotate
        and is_article_usable(dialogue.article)
        and get_author_speaker(dialogue, request.user),
        "article_is_usable": is_article_usable(dialogue.article),
        # An admin who can give a verdict sees the authors only if reviewers do.
        "authors": (
            dialogue.authorships.exclude(speaker="").select_related("user").order_by("speaker")
            if (access.can_review and settings.show_authors) or (access.can_manage and not can_give_verdict)
            else []
        ),
    }
    if can_give_verdict or gold_answer:
        request.section = "annotation:review"
    context["opened_at"] = form.data.get("opened_at") or round(time.time())
    if gold_answer:  # it must look like any dialogue that awaits review
        dialogue.state = Dialogue.State.PENDING
        context |= {"may_judge": True, "may_reopen": False, "changes": None}
    if access.can_manage:
        context |= _build_admin_context(dialogue)
    if access.can_manage and dialogue.state == Dialogue.State.RETURNED:
        annotators = request.project.memberships.filter(is_annotator=True, suspended=False)
        context["annotators"] = annotators.select_related("user").order_by("user__username")
    return render(request, "annotation/dialogue.html", context)


def _build_protocol_context(access: Access, dialogue: Dialogue, *, shows_article: bool) -> dict[str, Any]:
    if not dialogue.protocol_id:
        return {}
    protocol = get_protocol(dialogue)
    speaker = get_author_speaker(dialogue, access.user)
    sees_goal = protocol.get_speaker(speaker).sees_goal if speaker else shows_article
    questionnaires = dialogue.questionnaires.order_by("speaker") if access.can_manage else ()
    return {
        "roles": list(zip(SPEAKERS, protocol.speakers, strict=True)),
        "goal": dialogue.goal if sees_goal else "",
        "answers": [answer for questionnaire in questionnaires for answer in questionnaire.answers],
    }


def _build_admin_context(dialogue: Dialogue) -> dict[str, Any]:
    metadata = dialogue.revision.metadata
    return {
        "waivable_rules": get_waivable_rules(dialogue),
        "waivers": dialogue.waivers.all() if dialogue.revision_number > 1 else [],
        "can_be_gold": gold.can_be_gold(dialogue),
        "is_gold": dialogue.state in gold.DECIDED_STATES
        and GoldRevision.objects.filter(revision=dialogue.revision, is_in_use=True).exists(),
        "tags": dialogue.tags.order_by("name"),
        "external_authors": dialogue.external_authorships.select_related("author").order_by("speaker")
        if dialogue.origin == Dialogue.Origin.DELIVERY
        else [],
        "metadata": metadata and json.dumps(metadata, ensure_ascii=False, indent=1),
    }


def _build_flag_rows(dialogue: Dialogue) -> list[dict[str, Any]]:
    revision = dialogue.revision
    rows = []
    for flag in revision.flags.all():
        index = revision.get_utterance_index(flag.details.get("key"))
        row = {"flag": flag, **flag.details, "utterance": index}
        if flag.kind == Flag.Kind.PERSONAL_DATA:
            text = revision.scenario if index is None else revision.utterances[index]["text"]
            row["quote"] = text[flag.details["start"] : flag.details["end"]]
        rows.append(row)
    return rows


@require_POST
@project_view("can_review")
def clear_flag(request: ProjectRequest, flag_id: int) -> HttpResponse:
    personal_data_flags = Flag.objects.filter(revision__dialogue__project=request.project, kind=Flag.Kind.PERSONAL_DATA)
    flag = get_object_or_404(personal_data_flags, pk=flag_id)
    verdicts.clear_personal_data(access=request.access, flag=flag, cleared=request.POST.get("cleared") == "yes")
    return redirect("annotation:dialogue", request.project.pk, flag.revision.dialogue_id)


@require_POST
@project_view("can_review")
def mask_text(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(request.project.dialogues, pk=dialogue_id)
    verdicts.mask_text(access=request.access, dialogue=dialogue, text=request.POST.get("text", ""))
    return redirect("annotation:dialogue", request.project.pk, dialogue_id)


def _report_affected_releases(request: ProjectRequest, release_numbers: list[int]) -> None:
    if release_numbers:
        parameters = {"numbers": ", ".join(map(str, release_numbers))}
        messages.warning(request, _("Releases that still hold this work, and do not change: %(numbers)s.") % parameters)
    else:
        messages.success(request, _("No release holds this work."))


@require_POST
@project_view("can_review")
def reopen_dialogue(request: ProjectRequest, dialogue_id: int) -> HttpResponse:
    dialogue = get_object_or_404(request.project.dialogues, pk=dialogue_id)
    posted_round = request.POST.get("review_round", "")[:9]
    review_round = int(posted_round) if posted_round.isdecimal() else None
    _report_affected_releases(
        request, reopening.reopen_verdict(access=request.access, dialogue=dialogue, review_round=review_round)
    )
    return redirect("annotation:dialogue", request.project.pk, dialogue_id)


@project_view("can_manage")
def withdraw_or_restore_article(request: ProjectRequest, article_id: int) -> HttpResponse:
    article = get_object_or_404(request.project.articles, pk=article_id)
    if "restore" in request.POST:
        withdrawal.restore_imported_article(access=request.access, article=article)
        return redirect("corpus:article", request.project.pk, article_id)
    if request.method == "POST":
        _report_affected_releases(request, withdrawal.withdraw_article(access=request.access, article=article))
        return redirect("corpus:article", request.project.pk, article_id)
    dialogues = article.dialogues.all()
    context = {
        "article": article,
        "count": dialogues.count(),
        "releases": get_containing_release_numbers(request.project, dialogues),
    }
    return render(request, "annotation/withdraw.html", context)
