"""A participant's pages: joining, each step up to the completion code, returning, and their data."""

from typing import Any

import orjson
from django.contrib import messages
from django.contrib.auth import login, logout
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from annotation.crowd import joining, progress
from annotation.crowd.consent import get_consent_row, render_consent
from annotation.crowd.links import get_completion_url, parse_platform_ids
from annotation.crowd.personal_data import export_personal_data
from annotation.crowd.room_outcomes import get_required_count
from annotation.ledger import get_dialogue_rate, sum_earnings
from annotation.models import CrowdSettings, JoinLink, Outcome, Participant, PaySettings, RoomSettings
from annotation.questionnaires import QuestionsForm
from corpus.dialogues.queries import get_authored_dialogues
from duologue.accounts.access import UserRequest, get_access, get_suspensions
from duologue.errors import BadInput
from duologue.files.csv_export import build_attachment_response
from duologue.site.removal import erase_person
from duologue.ui.forms import get_post_data

Stage = Participant.Stage

_AUTH_BACKEND = "django.contrib.auth.backends.ModelBackend"
_APPROVAL_POLL_SECONDS = 5


def _render_refusal(request: HttpRequest, cause: str, status: int) -> HttpResponse:
    return render(request, "site/crowd/refused.html", {"cause": cause}, status=status)


def _build_code_context(link: JoinLink, outcome: str, code: str) -> dict[str, Any]:
    return {"outcome": outcome, "code": code, "completion_url": get_completion_url(link, code)}


def _build_terms(link: JoinLink, settings: CrowdSettings) -> dict[str, Any]:
    pay_settings = PaySettings.get_for_project(link.project_id)
    return {
        "required_count": get_required_count(settings, RoomSettings.get_for_project(link.project)),
        "rate": get_dialogue_rate(pay_settings, link.team_id),
        "wait_rate": settings.wait_rate,
        "currency": pay_settings.currency,
        "base_reward": link.base_reward,
    }


@never_cache
def join_project(request: HttpRequest, token: str) -> HttpResponse:
    link = JoinLink.objects.select_related("project").filter(token=token).first()
    if link is None:
        return _render_refusal(request, _("This link has expired, or was revoked."), 410)
    if Participant.objects.filter(project=link.project_id, user=request.user.pk or 0).exists():
        return redirect("participation", link.project_id)
    address = request.META.get("REMOTE_ADDR", "")
    # Only a browser's first visit lacks the CSRF cookie.
    if "CSRF_COOKIE" not in request.META and joining.is_within_rate_limit(link, address, "arrive"):
        joining.increment_counter(link, "arrival_count")
    if "decline" in request.POST:
        if joining.is_within_rate_limit(link, address, "decline"):
            joining.increment_counter(link, "declined_count")
        context = _build_code_context(link, Outcome.NO_CONSENT, link.codes[Outcome.NO_CONSENT])
        return render(request, "site/crowd/code.html", context)
    platform_ids = parse_platform_ids(request.POST.dict() | request.GET.dict())
    if not platform_ids["external_id"]:
        platform_ids["external_id"] = parse_platform_ids(request.POST.dict())["external_id"]
    needs_id = bool(link.platform) and not platform_ids["external_id"]
    error = _("Give your id on the platform, so that you can be paid.") if needs_id and request.POST else ""
    if request.method == "POST" and not error:
        if not joining.is_within_rate_limit(link, address, "join"):
            return _render_refusal(
                request, _("Too many people have joined from your network. Try again in ten minutes."), 429
            )
        try:
            return _admit_arrival(request, link, platform_ids)
        except BadInput as refusal:
            error = str(refusal)
    if cause := joining.get_refusal(link, platform_ids["external_id"]):
        return _render_refusal(request, cause, 410)
    terms = _build_terms(link, CrowdSettings.get_for_project(link.project_id))
    consent = get_consent_row(link.project_id)
    context = {"link": link, "consent": render_consent(consent, request.LANGUAGE_CODE), "version": consent.version}
    return render(request, "site/crowd/join.html", context | terms | {"needs_id": needs_id, "error": error})


@transaction.atomic  # one commit for the account and its session
def _admit_arrival(request: HttpRequest, link: JoinLink, platform_ids: dict[str, str]) -> HttpResponse:
    version = request.POST.get("version", "")[:9]
    participant = joining.admit_participant(
        link,
        browser_secret=request.META.get("CSRF_COOKIE") or get_random_string(32),
        consent_version=int(version) if version.isdecimal() else 0,
        language=request.LANGUAGE_CODE,
        **platform_ids,
    )
    login(request, participant.user, _AUTH_BACKEND)
    return redirect("participation", link.project_id)


@never_cache
def resume_participation(request: HttpRequest, user_id: int, secret: str) -> HttpResponse:
    """Only a POST signs in, because chat apps fetch links automatically."""
    user = joining.find_resuming_user(user_id, secret)
    if user is None:
        return _render_refusal(request, _("This link has expired, or was revoked."), 410)
    if request.method != "POST":
        return render(request, "accounts/link.html", {"person": user})
    login(request, user, _AUTH_BACKEND)
    return redirect("home")


def _get_participant(request: UserRequest, project_id: int) -> Participant:
    """It needs no role, so that someone who is suspended still gets their code and their data."""
    return get_object_or_404(Participant.objects.select_related("link__project"), project=project_id, user=request.user)


def _handle_step(request: UserRequest, participant: Participant, settings: CrowdSettings) -> QuestionsForm | None:
    """Returns the form of the participant's stage, unless it has none or it was just sent."""
    data = get_post_data(request, participant.stage)
    if progress.is_at_stage(participant, Stage.QUIZ):
        form = QuestionsForm(data, [question.to_question() for question in settings.get_quiz()], is_required=True)
        if not form.is_valid():
            return form
        attempt = request.POST.get("attempt", "")[:9]
        answers = [answer["value"] for answer in form.get_answers()]
        progress.grade_quiz(participant, answers, int(attempt) if attempt.isdecimal() else -1)
    elif progress.is_at_stage(participant, Stage.QUESTIONNAIRE):
        form = QuestionsForm(data, settings.get_final_questions())
        if not form.is_valid():
            return form
        progress.save_final_answers(participant, form.get_answers())
    return None


@never_cache
@login_required
def show_participation(request: UserRequest, project_id: int) -> HttpResponse:
    participant = _get_participant(request, project_id)
    link = participant.link
    access = get_access(project_id, request.user)
    suspension = None if access else get_suspensions(request.user).filter(project=project_id).first()
    suspension_reason = suspension.suspension_reason if suspension else ""
    if suspension_reason and not participant.outcome:
        with progress.lock_participant(participant):
            progress.set_outcome(participant, Outcome.SCREENED_OUT)
    progress.mark_seen(participant)
    settings = CrowdSettings.get_for_project(project_id)
    form = _handle_step(request, participant, settings)
    if request.method == "POST" and not (form and form.is_bound):
        return redirect("annotation:work" if participant.may_chat else "participation", project_id)
    if access:
        request.access, request.project = access, access.project  # type: ignore[attr-defined]  # for the menu
    context: dict[str, Any] = {
        "participant": participant,
        "form": form,
        "settings": settings,
        "attempts_left": settings.max_attempts - len(participant.quiz_scores),
        "resume_url": joining.get_resume_url(request.user),
        "suspension_reason": suspension_reason,
    }
    if not form:
        context |= _build_terms(link, settings)
    if participant.outcome:
        context["earnings"] = sum_earnings(project_id, [participant.pk])[participant.pk]
        context["returned_count"] = get_authored_dialogues(link.project, request.user, state="returned").count()
        context |= _build_code_context(link, participant.outcome, participant.code)
        context["should_return"] = not request.session.get("has_seen_code")
        if context["should_return"]:
            request.session["has_seen_code"] = True
    response = render(request, "site/crowd/participation.html", context)
    if progress.is_at_stage(participant, Stage.APPROVAL):
        response["Refresh"] = _APPROVAL_POLL_SECONDS
    return response


@never_cache
@login_required
def download_own_data(request: UserRequest, project_id: int) -> HttpResponse:
    data = export_personal_data(_get_participant(request, project_id))
    content = orjson.dumps(data, default=str, option=orjson.OPT_INDENT_2).decode()
    return build_attachment_response(content, "my-data.json", "application/json")


@require_POST
@login_required
def withdraw_own_data(request: UserRequest, project_id: int) -> HttpResponse:
    participant = _get_participant(request, project_id)
    erase_person(request.user, actor=request.user, withdraw=True)
    logout(request)
    participant.refresh_from_db()
    messages.success(
        request, _("Your dialogues are withdrawn, and your account is closed. What you earned is still paid.")
    )
    context = _build_code_context(participant.link, participant.outcome, participant.code)
    return render(request, "site/crowd/code.html", context)
