"""Pages that span the apps."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from annotation.models import Participant, Room, RoomSettings
from annotation.progress.dashboard import build_dashboard
from annotation.review.queue import get_review_queue
from corpus.dialogues.queries import get_containing_release_numbers, get_contributed_dialogues, get_corpus_counts
from corpus.models import Article, Import
from corpus.models.protocols import get_protocol
from duologue.accounts.access import ProjectRequest, UserRequest, get_member_projects, project_view
from duologue.accounts.models import Project
from duologue.jobs.services import get_listed_jobs
from duologue.site.removal import remove_person
from duologue.ui.forms import get_referrer


def show_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    cause = _("This page is out of date, perhaps after a sign-in in another tab. What you typed is kept.")
    return render(request, "site/csrf_failure.html", {"cause": cause, "referrer": get_referrer(request)}, status=403)


@login_required
def redirect_home(request: UserRequest) -> HttpResponse:
    if request.user.is_guest and (participant := Participant.objects.filter(user=request.user).first()):
        return redirect("participation", participant.project_id)
    projects = list(get_member_projects(request.user)[:2])
    return redirect("project", projects[0].pk) if len(projects) == 1 else redirect("accounts:projects")


@project_view("is_member")
def redirect_project_home(request: ProjectRequest) -> HttpResponse:
    """Redirect to the page with the next task for the user's role."""
    access = request.access
    if access.can_manage:
        page = "overview"
    elif access.can_review and (not access.can_annotate or get_review_queue(access).exists()):
        page = "annotation:review"
    elif access.can_annotate:
        page = "annotation:work"
    else:
        page = "annotation:annotators" if access.leads_team else "corpus:dialogues"
    return redirect(page, request.project.pk)


@project_view("can_manage")
def show_overview(request: ProjectRequest) -> HttpResponse:
    project = request.project
    progress = build_dashboard(project)
    totals = {
        "articles": project.articles.filter(status=Article.Status.ACCEPTED).count(),
        "annotators": project.memberships.filter(is_annotator=True).count(),
        "rooms": project.rooms.filter(phase=Room.Phase.OPEN).count(),
        **progress.states,
    }
    context = {
        "figures": totals,
        "progress": progress,
        "counts": get_corpus_counts(project),
        "step": _get_next_step(project, totals),
        "jobs": get_listed_jobs(project)[:5],
    }
    return render(request, "site/overview.html", context)


@project_view("can_manage")
def confirm_removal(request: ProjectRequest, user_id: int) -> HttpResponse:
    person = get_object_or_404(request.project.memberships.filter(user__is_active=True), user=user_id).user
    if (choice := request.POST.get("dialogues")) in ("keep", "withdraw"):
        remove_person(access=request.access, person=person, withdraw=choice == "withdraw")
        messages.success(request, _("The person has been removed."))
        return redirect("accounts:people", request.project.pk)
    dialogues = get_contributed_dialogues(request.project, person)
    context = {
        "person": person,
        "count": dialogues.count(),
        "releases": get_containing_release_numbers(request.project, dialogues),
    }
    return render(request, "site/remove.html", context)


def _get_next_step(project: Project, totals: dict[str, int]) -> dict[str, Any]:
    deliveries = project.imports.filter(kind=Import.Kind.DELIVERY, undone_at=None)
    is_collecting = project.rooms.exists() or not (project.imported_corpora.exists() or deliveries.exists())
    has_model = bool(get_protocol(RoomSettings.get_for_project(project)).model_speaker)
    has_release = project.releases.exists()
    held_articles = project.articles.filter(status=Article.Status.HELD)
    steps = [
        (
            is_collecting and totals["annotators"] < 2 - has_model and not project.join_links.exists(),
            _("Add an annotator.") if has_model else _("Add at least two annotators."),
            _("Add people"),
            "accounts:people",
        ),
        (
            not totals["articles"] and held_articles.exists(),
            _("Label a few articles, and the rest are guessed."),
            _("Label articles"),
            "corpus:label",
        ),
        (
            is_collecting and not totals["articles"],
            _("Bring in news articles to talk about."),
            _("Import"),
            "corpus:upload",
        ),
        (totals["disputed"], _("Two reviewers disagree, and you settle it."), _("Review"), "annotation:quality"),
        (totals["pending"], _("Dialogues are waiting for review."), _("Review"), "annotation:review"),
        (
            totals["accepted"] and not has_release,
            _("Freeze the accepted dialogues into a release."),
            _("Releases"),
            "corpus:releases",
        ),
        (has_release and not project.runs.exists(), _("Score a model on the release."), _("Runs"), "modeling:runs"),
        (not is_collecting, _("Nothing needs your attention."), _("Reports"), "corpus:report"),
        (True, _("All is set. Annotators press Start to be paired."), _("Rooms"), "annotation:rooms"),
    ]
    return next({"text": text, "action": action, "page": page} for is_due, text, action, page in steps if is_due)
