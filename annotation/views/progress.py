"""Annotator statistics and pay statements."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation import jobs
from annotation.forms import RateForm, StatementForm
from annotation.ledger import get_unpriced_credits, set_rate
from annotation.models import PaySettings
from annotation.progress.external_authors import compute_external_author_stats
from annotation.progress.member_stats import compute_annotator_stats
from annotation.progress.statements import StatementLine, build_statement, build_time_lines, sum_by_currency
from corpus.article_visibility import attach_visible_articles
from corpus.dialogues.queries import get_authored_dialogues
from corpus.models import Dialogue
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.locks import lock_on_post
from duologue.files.csv_export import build_csv_response
from duologue.jobs.views import start_job
from duologue.ui.forms import get_post_data
from duologue.ui.pagination import paginate_items

_MAX_LISTED_AUTHORS = 200


@project_view("can_see_work")
def list_annotators(request: ProjectRequest) -> HttpResponse:
    if not request.access.can_oversee:
        return redirect("annotation:annotator", request.project.pk, request.user.pk)
    # Include members without a role: they have left, and their work still counts.
    members = request.access.get_visible_memberships().filter(
        Q(is_annotator=True) | Q(is_reviewer=False, is_lead=False, is_admin=False)
    )
    page = paginate_items(
        request, members.select_related("user", "team").order_by("team__name", "user__username"), size=25
    )
    context: dict[str, Any] = {"page": page, "rows": compute_annotator_stats(request.project, list(page))}
    context["has_teams"] = any(member.team_id for member in page)
    context["external_authors"] = compute_external_author_stats(request.access)[:_MAX_LISTED_AUTHORS]
    return render(request, "annotation/annotators.html", context)


@project_view("can_see_work")
def show_annotator(request: ProjectRequest, user_id: int) -> HttpResponse:
    member = get_object_or_404(request.access.get_visible_memberships().select_related("user", "team"), user=user_id)
    returned = get_authored_dialogues(request.project, member.user, state=Dialogue.State.RETURNED)
    context = {
        "member": member,
        "figures": compute_annotator_stats(request.project, [member])[0],
        "returned": attach_visible_articles(request.access, returned.select_related("article").order_by("id")[:50]),
    }
    return render(request, "annotation/annotator.html", context)


@require_POST
@project_view("can_manage")
def reopen_work(request: ProjectRequest, user_id: int) -> HttpResponse:
    member = get_object_or_404(request.project.memberships, user=user_id)
    return start_job(request, jobs.REOPEN_WORK, user_id=member.user_id)


@project_view("can_see_work")
def show_statement(request: ProjectRequest) -> HttpResponse:
    today = timezone.localdate()
    form = StatementForm({"start": str(today.replace(day=1)), "end": str(today), **request.GET.dict()})
    lines = build_statement(request.access, **form.cleaned_data) if form.is_valid() else []
    if "csv" in request.GET and form.is_valid():
        return build_csv_response(_get_csv_rows(lines), "statement-{start}-{end}.csv".format(**form.cleaned_data))
    context = {
        "form": form,
        "lines": lines,
        "time_lines": build_time_lines(request.access, lines, **form.cleaned_data) if form.is_valid() else [],
        "totals": sum_by_currency(lines).items(),
        "has_teams": any(line.team for line in lines),
        "has_unpriced_lines": any(line.rate is None for line in lines),
    }
    return render(request, "annotation/statement.html", context)


@project_view("can_manage")
@lock_on_post
def edit_rate(request: ProjectRequest) -> HttpResponse:
    project_id = request.project.pk
    today = timezone.localdate()
    form = RateForm(get_post_data(request), instance=PaySettings.get_for_project(project_id))
    if form.is_valid():
        values = form.cleaned_data
        price_until = (values["price_until"] or today) if values["prices_earlier_work"] else None
        set_rate(
            project_id=project_id,
            actor=request.user,
            rate=values["rate"],
            currency=values["currency"],
            price_until=price_until,
        )
        messages.success(request, _("Saved."))
        return redirect("annotation:rate", project_id)
    context = {"form": form, "has_unpriced_credits": get_unpriced_credits(project_id, today).exists()}
    return render(request, "annotation/rate.html", context)


def _get_csv_rows(lines: Iterable[StatementLine]) -> Iterator[list[Any]]:
    yield [
        _("Team"),
        _("Username"),
        _("Name"),
        _("Accepted"),
        _("Taken back"),
        _("Dialogues"),
        _("Rate"),
        _("Amount"),
        _("Currency"),
        _("Paid for"),
    ]
    for line in lines:
        names = [line.user.username, line.user.name] if line.user else ["", _("Deliveries")]
        yield [
            line.team,
            *names,
            line.accepted,
            line.reversed_count,
            line.dialogues,
            line.rate,
            line.amount,
            line.currency,
            line.kind_label,
        ]
