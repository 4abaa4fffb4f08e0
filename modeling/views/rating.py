"""The raters' pages. To keep studies blind, no view here reads an item's source."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from duologue.accounts.access import ProjectRequest, project_view
from duologue.ui.forms import get_post_data
from modeling.studies import rating
from modeling.studies.items import get_usable_items


class _GradeForm(forms.Form):
    item = forms.IntegerField(min_value=1, max_value=2**63 - 1)
    grade = forms.IntegerField(min_value=1, max_value=3)


@project_view("is_member")
def list_assigned_studies(request: ProjectRequest) -> HttpResponse:
    studies = rating.get_assigned_studies(request.access).filter(closed_at=None).order_by("id")
    study_rows = [(study, rating.get_available_items(study, request.user).count()) for study in studies]
    return render(request, "modeling/to_rate.html", {"studies": study_rows})


@project_view("is_member")
def rate_item(request: ProjectRequest, study_id: int) -> HttpResponse:
    """With `?back`, shows the item that the user rated last, so that its grade can be corrected."""
    study = get_object_or_404(rating.get_assigned_studies(request.access), pk=study_id)
    form = _GradeForm(get_post_data(request))
    if form.is_valid():
        item = get_object_or_404(study.items, pk=form.cleaned_data["item"])
        rating.record_rating(study=study, rater=request.user, item=item, grade=form.cleaned_data["grade"])
        return redirect(request.path)
    user_ratings = rating.get_graded_ratings(study).filter(rater=request.user)
    last_rating = None
    if "back" in request.GET and not study.closed_at:
        last_rating = user_ratings.filter(item__in=get_usable_items(study)).order_by("changed_at").last()
    context = {
        "study": study,
        "item": last_rating.item if last_rating else rating.reserve_next_item(study, request.user),
        "last": last_rating,
        "done": user_ratings.count(),
        "left": rating.get_available_items(study, request.user).count(),
    }
    return render(request, "modeling/rate.html", context)
