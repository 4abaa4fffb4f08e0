"""An admin's pages: join links, with their funnels, participants and payments."""

from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.crowd import links, payouts
from annotation.crowd.funnel import STEP_LABELS, build_funnel, get_online_ids
from annotation.crowd.progress import decide_approval
from annotation.ledger import sum_earnings
from annotation.models import JoinLink, Outcome, Participant, PaymentExport, PaySettings
from corpus.questions import summarize_answers
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.locks import lock_on_post
from duologue.files.csv_export import build_attachment_response, build_csv_response
from duologue.site.crowd.forms import LinkForm, NewLinkForm
from duologue.ui.forms import capture_form_errors, get_post_data
from duologue.ui.pagination import paginate_items

_MAX_LISTED_REPORTS = 50
_MAX_LISTED_COMMENTS = 50


@project_view("can_manage")
def list_links(request: ProjectRequest) -> HttpResponse:
    project = request.project
    form = NewLinkForm(get_post_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            link = links.create_link(project=project, actor=request.user, **form.cleaned_data)
            return redirect("join_link", project.pk, link.pk)
    context = {
        "form": form,
        "links": project.join_links.select_related("team").annotate(joined_count=Count("participants")).order_by("-id"),
        "teams": project.teams.all(),
        "has_rate": PaySettings.get_for_project(project.pk).rate is not None,
        "reports": project.blocks.select_related("user", "partner").order_by("-id")[:_MAX_LISTED_REPORTS],
    }
    return render(request, "site/crowd/links.html", context)


def _get_link(request: ProjectRequest, link_id: int) -> JoinLink:
    return get_object_or_404(request.project.join_links.select_related("team"), pk=link_id)


@project_view("can_manage")
@lock_on_post
def show_link(request: ProjectRequest, link_id: int) -> HttpResponse:
    link = _get_link(request, link_id)
    form = LinkForm(get_post_data(request), link=link)
    if form.is_valid():
        with capture_form_errors(form):
            links.update_link(link, request.user, **form.get_changes())
            messages.success(request, _("Saved."))
            return redirect("join_link", link.project_id, link.pk)
        link.refresh_from_db()
    funnel = build_funnel(link)
    participants = link.participants.select_related("user").order_by("-pk")
    page = paginate_items(request, participants)
    due_payments = payouts.get_due_payments(link)
    answers = [answer for row in link.participants.order_by("pk").values_list("answers", flat=True) for answer in row]
    context = {
        "link": link,
        "form": form,
        "study_url": links.get_study_url(link),
        "funnel": funnel,
        "steps": [row | {"label": STEP_LABELS[row["step"]]} for row in funnel["steps"]],
        "outcomes": [(label, funnel["outcomes"][outcome]) for outcome, label in Outcome.choices],
        "page": page,
        "online_ids": get_online_ids(link),
        "applicants": participants.filter(stage=Participant.Stage.APPROVAL, outcome=""),
        "due": [(kind, label, len(due_payments[kind])) for kind, label in PaymentExport.Kind.choices],
        "exports": link.exports.annotate(row_count=Count("payouts")).defer("content").order_by("-id"),
        "questions": summarize_answers(answers),
        "comments": [answer for answer in reversed(answers) if answer["kind"] == "text"][:_MAX_LISTED_COMMENTS],
    }
    return render(request, "site/crowd/link.html", context)


@require_POST
@project_view("can_manage")
def act_on_link(request: ProjectRequest, link_id: int) -> HttpResponse:
    link, data = _get_link(request, link_id), request.POST
    if "revoked" in data:
        links.update_link(link, request.user, is_revoked=data["revoked"] == "yes")
    elif (kind := data.get("export")) in PaymentExport.Kind.values:
        payouts.create_export(link, str(kind), request.user)
    else:
        selected_ids = data.getlist("participants")
        for participant in link.participants.filter(stage=Participant.Stage.APPROVAL, outcome=""):
            if str(participant.pk) in selected_ids:
                decide_approval(participant, request.user, is_approved="reject" not in data)
    return redirect("join_link", link.project_id, link.pk)


@project_view("can_manage")
def show_qr_code(request: ProjectRequest, link_id: int) -> HttpResponse:
    import segno

    response: Any = HttpResponse(content_type="image/svg+xml")
    segno.make_qr(links.get_join_url(_get_link(request, link_id))).save(response, kind="svg", scale=6, light="white")
    return response


@project_view("can_manage")
def download_payments(request: ProjectRequest, payment_id: int) -> HttpResponse:
    export = get_object_or_404(PaymentExport, link__project=request.project, pk=payment_id)
    return build_attachment_response(export.content, export.file_name, "text/csv")


@project_view("can_manage")
def download_participants(request: ProjectRequest, link_id: int) -> HttpResponse:
    return build_csv_response(_iter_participant_rows(_get_link(request, link_id)), "participants.csv")


def _iter_participant_rows(link: JoinLink) -> Iterator[list[Any]]:
    participants = list(link.participants.select_related("user").order_by("pk"))
    earnings = sum_earnings(link.project_id, [row.pk for row in participants])
    questions = list(dict.fromkeys(answer["question"] for row in participants for answer in row.answers))
    names = ("study_id", "session_id", "consent_version", "stage", "outcome", "code", "dialogue_count")
    yield ["participant_id", "alias", *names, "earnings", *questions]
    for row in participants:
        answers = {answer["question"]: answer["value"] for answer in row.answers}
        fields = [getattr(row, name) for name in names]
        yield [row.external_id, row.user.name, *fields, earnings[row.pk], *map(answers.get, questions)]
