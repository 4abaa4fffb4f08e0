"""An annotator's pages: guidelines, the waiting room and the room."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from annotation import guidelines as services
from annotation.crowd.aliases import get_alias
from annotation.eligibility import WorkBlocker, get_new_room_blockers, get_work_blocker
from annotation.forms import AcknowledgementForm
from annotation.models import Room, RoomSettings
from annotation.questionnaires import QuestionsForm, find_unanswered_room_id, get_open_questions, save_answers
from annotation.review.drafts import count_confirmed_drafts
from annotation.rooms.queries import get_room_speaker, get_visible_rooms
from annotation.rooms.scenarios import suggest_scenarios
from annotation.views.room_messages import get_room_messages
from corpus.article_visibility import redact_article
from corpus.dialogues.queries import count_by_state, get_authored_dialogues
from corpus.models.protocols import get_protocol
from corpus.protocols import SPEAKERS, SpeakerConfig
from duologue.accounts.access import ProjectRequest, project_view
from duologue.text.sentences import find_sentence_spans
from duologue.text.turns import MAX_TEXT_LENGTH
from duologue.ui.forms import get_post_data


@project_view("is_member")
def show_guidelines(request: ProjectRequest) -> HttpResponse:
    form = AcknowledgementForm(get_post_data(request))
    if form.is_valid() and request.access.can_annotate:
        services.acknowledge_guidelines(project=request.project, user=request.user, **form.cleaned_data)
        return redirect("annotation:work", request.project.pk)
    context = {
        "text": services.render_guidelines(request.project),
        "version": services.get_guidelines_version(request.project.pk),
        "unread": get_work_blocker(request.project.pk, request.user.pk) == WorkBlocker.GUIDELINES_UNREAD,
    }
    return render(request, "annotation/guidelines.html", context)


@project_view("can_annotate")
def show_lobby(request: ProjectRequest) -> HttpResponse:
    if seat := request.user.seats.filter(project=request.project, is_active=True).first():
        return redirect("annotation:room", request.project.pk, seat.room_id)
    if room_id := find_unanswered_room_id(request.project, request.user):
        return redirect("annotation:questionnaire", request.project.pk, room_id)
    blocker = get_new_room_blockers(RoomSettings.get_for_project(request.project), [request.user.pk]).get(
        request.user.pk
    )
    paused_seats = request.user.seats.filter(project=request.project, room__phase=Room.Phase.PAUSED)
    if blocker == WorkBlocker.NOT_CHATTING and not paused_seats.exists():
        return redirect("participation", request.project.pk)
    if blocker == WorkBlocker.GUIDELINES_UNREAD:
        return redirect("annotation:guidelines", request.project.pk)
    counts = count_by_state(get_authored_dialogues(request.project, request.user))
    confirmed_count = count_confirmed_drafts(request.project, request.user) if counts["returned"] else 0
    return render(
        request, "annotation/work.html", {"counts": counts, "rework_count": counts["returned"] - confirmed_count}
    )


@project_view("is_member")
def show_room(request: ProjectRequest, room_id: int) -> HttpResponse:
    room = get_object_or_404(get_visible_rooms(request.access).select_related("article", "project"), pk=room_id)
    speaker = get_room_speaker(room, request.access)
    protocol = get_protocol(room)
    config = protocol.get_speaker(speaker) if speaker else SpeakerConfig()
    speaker_names = {
        seat.speaker: get_alias(room.project, seat.user_id) if room.kind and speaker else str(seat.user)
        for seat in room.seats.select_related("user")
    }
    if protocol.model_speaker:
        speaker_names[protocol.model_speaker] = _("Script") if room.kind == Room.Kind.PRACTICE else _("Model")
    article = redact_article(room.article, config.article_visibility)
    article_text = article.full_text
    client_config = {
        "socket": f"/ws/p/{request.project.pk}/rooms/{room.pk}/",
        "storageKey": f"duologue:{room.pk}:{room.created_at.timestamp():.0f}:{request.user.pk}",
        "speaker": speaker,
        "names": speaker_names | ({speaker: _("You")} if speaker else {}),
        "roles": {letter: protocol.get_speaker(letter).role for letter in SPEAKERS},
        "minTurns": {
            letter: room.rule_settings["min_turns"] * bool({"turns", "perfunctory"} & set(speaker_config.rules))
            for letter, speaker_config in zip(SPEAKERS, protocol.speakers, strict=True)
        },
        "minGrounded": protocol.min_grounded_turns,
        "needsMention": protocol.needs_mention,
        "seesArticle": config.sees_article,
        "isCrowd": bool(room.kind),
        "mustCite": config.must_cite,
        "modelSpeaker": protocol.model_speaker,
        "maxText": MAX_TEXT_LENGTH,
        "sentences": [article_text[start:end] for start, end in find_sentence_spans(article_text)],
        "words": get_room_messages(room.kind),
    }
    context = {
        "room": room,
        "article": article,
        "protocol": protocol,
        "config": config,
        "goal": room.goal if config.sees_goal else "",
        "speaker": speaker,
        "setup": client_config,
        "suggestions": suggest_scenarios(room),
        "guidelines": services.render_guidelines(request.project),
    }
    return render(request, "annotation/room.html", context)


@project_view("can_annotate")
def answer_questionnaire(request: ProjectRequest, room_id: int) -> HttpResponse:
    seat = get_object_or_404(request.user.seats.select_related("room"), project=request.project, room=room_id)
    questions = get_open_questions(seat.room, seat.speaker)
    form = QuestionsForm(get_post_data(request), questions)
    is_skipped = "skip" in request.POST
    if questions and not (is_skipped or form.is_valid()):
        return render(request, "annotation/questionnaire.html", {"form": form})
    if questions:
        save_answers(seat.room, seat.speaker, [] if is_skipped else form.get_answers(seat.speaker))
    return redirect("annotation:work", request.project.pk)
