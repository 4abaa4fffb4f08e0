"""An admin's view of review: disputes, reviewers, batches and settings."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from annotation import jobs
from annotation.forms import BatchForm, BatchVerdictForm, ReviewSettingsForm, SampleForm
from annotation.models import ReviewSettings
from annotation.progress.member_stats import compute_reviewer_stats
from annotation.review import batches
from annotation.review.queue import get_review_queue
from corpus.dialogues.waiting import count_by_wait_reason
from corpus.models import Dialogue
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.audit import save_settings
from duologue.accounts.locks import lock_on_post
from duologue.jobs.views import start_job
from duologue.tracker import Tracker
from duologue.ui.forms import capture_form_errors, get_post_data


@project_view("can_manage")
def show_quality(request: ProjectRequest) -> HttpResponse:
    project = request.project
    if "scan" in request.POST:
        return start_job(request, jobs.SCAN_DIALOGUES)
    settings = ReviewSettings.get_for_project(project.pk)
    sample_size = batches.suggest_sample_size(settings.tolerated_defect_percent / 100)
    form = BatchForm(get_post_data(request), initial={"sample_size": sample_size})
    form.set_team_choices(project, _("Every team"))
    if form.is_valid():
        with capture_form_errors(form):
            batch = batches.freeze_batch(
                project=project,
                actor=request.user,
                team_id=form.team_id,
                sample_size=form.cleaned_data["sample_size"],
                seed=form.cleaned_data["seed"],
                tracker=Tracker(),
            )
            return redirect("annotation:batch", project.pk, batch.pk)
    pending = project.dialogues.filter(state=Dialogue.State.PENDING)
    reviewers, overall = compute_reviewer_stats(project)
    context = {
        "form": form,
        "by_batch": settings.by_batch,
        "pending": pending.count(),
        "waiting": count_by_wait_reason(project.pk, project.dialogues.all()),
        "flagged": pending.filter(priority=Dialogue.Priority.FLAGGED).count(),
        "disputed": project.dialogues.filter(state=Dialogue.State.DISPUTED).count(),
        "unbatched": batches.get_unbatched_dialogues(project).count(),
        "batches": project.batches.select_related("team").defer("sample").order_by("decision", "-id")[:50],
        "reviewers": reviewers,
        "overall": overall,
    }
    return render(request, "annotation/quality.html", context)


@project_view("can_manage")
def show_batch(request: ProjectRequest, batch_id: int) -> HttpResponse:
    batch = get_object_or_404(request.project.batches, pk=batch_id)
    estimate = batches.estimate_defect_rate(batch)
    sample_data = request.POST if "sample_size" in request.POST else None
    sample_form = SampleForm(sample_data, initial={"sample_size": estimate.suggested_addition})
    if sample_form.is_valid():
        batches.draw_second_sample(batch=batch, actor=request.user, **sample_form.cleaned_data)
        return redirect("annotation:batch", request.project.pk, batch_id)
    form = BatchVerdictForm(None if sample_data else get_post_data(request))
    if form.is_valid():
        return start_job(request, jobs.DECIDE_BATCH, batch_id=batch_id, **form.cleaned_data)
    context = {
        "batch": batch,
        "waiting": count_by_wait_reason(batch.project_id, batch.dialogues.exclude(priority=Dialogue.Priority.FROZEN)),
        "can_review_sample": get_review_queue(request.access).filter(batch=batch).exists(),
        "estimate": estimate,
        "sample_form": sample_form,
        "form": form,
        "has_unread": Dialogue.objects.filter(batch=batch, priority=Dialogue.Priority.FROZEN, state="pending").exists(),
    }
    return render(request, "annotation/batch.html", context)


@project_view("can_manage")
@lock_on_post
def edit_review_settings(request: ProjectRequest) -> HttpResponse:
    form = ReviewSettingsForm(get_post_data(request), instance=ReviewSettings.get_for_project(request.project.pk))
    if not form.is_valid():
        return render(request, "annotation/review_settings.html", {"form": form})
    save_settings(form.instance, list(form.fields), request.user)
    messages.success(request, _("Saved."))
    return redirect("annotation:quality", request.project.pk)
