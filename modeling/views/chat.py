from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from corpus.availability import get_excluded_articles
from corpus.models import Split
from duologue.accounts.access import ProjectRequest, project_view
from duologue.errors import BadInput
from duologue.ui.forms import capture_form_errors, get_post_data
from modeling.forms import ChatForm
from modeling.jobs import CHAT_REPLY
from modeling.runs.chat import get_chat_history, send_chat_message
from modeling.runs.managing import require_readable_run


def _get_query_int(request: ProjectRequest, name: str) -> int:
    value = request.GET.get(name, "")[:18]
    return int(value) if value.isdecimal() else 0


@project_view("can_manage")
def show_chat(request: ProjectRequest, run_id: int) -> HttpResponse:
    """`?after=` is the job id of the last message. Without it, `?article=` is the article id for a new chat."""
    run = require_readable_run(request.access, run_id)
    articles = request.project.articles.exclude(id__in=get_excluded_articles(request.project.pk))
    if run.endpoint and not request.access.can_use_outside_services:
        raise PermissionDenied(_("Only a site admin may send requests to a served model."))
    if run.is_uploaded:
        raise Http404
    job = request.project.jobs.filter(
        kind=CHAT_REPLY.name, pk=_get_query_int(request, "after"), parameters__run_id=run.pk
    ).first()
    article_choices = list(articles.filter(assignment__split=Split.TEST).order_by("id")[:50])
    article_id = job.parameters["article_id"] if job else _get_query_int(request, "article")
    if not (article_id or article_choices):
        raise BadInput(_("Every test article of this project is out of use."))
    article = get_object_or_404(articles, pk=article_id or article_choices[0].pk)
    form = ChatForm(get_post_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            reply_job = send_chat_message(
                run=run, user=request.user, article=article, previous_job=job, **form.cleaned_data
            )
            return redirect(f"{request.path}?after={reply_job.pk}")
    if article not in article_choices:
        article_choices = [article, *article_choices]
    context = {
        "run": run,
        "job": job,
        "talk": get_chat_history(job),
        "form": form,
        "article": article,
        "offered": article_choices,
    }
    return render(request, "modeling/chat.html", context)
