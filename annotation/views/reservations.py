from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.forms import ReservationForm
from corpus.articles import reservations
from duologue.accounts.access import ProjectRequest, project_view
from duologue.errors import BadInput
from duologue.files.csv_export import build_csv_response


@require_POST
@project_view("can_manage")
def change_reservations(request: ProjectRequest) -> HttpResponse:
    form = ReservationForm(request.POST, project=request.project)
    try:
        if "cancel" in request.POST and (form.is_valid() or "team" in form.cleaned_data):
            reservations.cancel_reservations(team=form.cleaned_data["team"], actor=request.user)
        elif form.is_valid():
            reservations.reserve_articles(actor=request.user, **form.cleaned_data)
        else:
            raise BadInput(_("The server did not understand this. Reload the page."))
    except BadInput as error:
        messages.error(request, str(error))
    return redirect("annotation:deliveries", request.project.pk)


@project_view("can_oversee")
def download_reserved_articles(request: ProjectRequest, team_id: int) -> HttpResponse:
    teams = request.project.teams.all()
    team = get_object_or_404(
        teams if request.access.can_manage else teams.filter(pk=request.access.team_id or 0), pk=team_id
    )
    header = ["article_id", "title", "article", "topic", "free_slots"]
    rows = (
        [row[name] for name in header]
        for row in reservations.list_reserved_articles(request.project, team.pk, request.access)
    )
    return build_csv_response([header, *rows], "articles.csv")
