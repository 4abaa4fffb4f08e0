from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from modeling.studies.rating import get_assigned_studies

# (permission, label, route names). A section links to its first route.
_SECTIONS = [
    ("can_manage", _("Overview"), "overview jobs:jobs accounts:audit"),
    ("can_annotate", _("Chat"), "annotation:work annotation:room annotation:questionnaire"),
    (
        "can_oversee",
        _("People"),
        "accounts:people accounts:reissue_link accounts:reissue_unused_links accounts:rename "
        "accounts:confirm_roster remove crowd join_link",
    ),
    (
        "can_manage",
        _("Articles"),
        "corpus:articles corpus:article corpus:label corpus:upload corpus:preview corpus:preview_corpus",
    ),
    ("can_manage", _("Rooms"), "annotation:rooms"),
    ("can_review", _("Review"), "annotation:review annotation:quality annotation:batch"),
    (
        "is_member",
        _("Dialogues"),
        "corpus:dialogues annotation:dialogue annotation:rework annotation:deliveries annotation:preview_delivery",
    ),
    ("can_see_work", _("Work done"), "annotation:annotators annotation:annotator annotation:statement"),
    ("can_manage", _("Reports"), "corpus:report corpus:ranking corpus:compare"),
    ("can_manage", _("Releases"), "corpus:releases corpus:card corpus:publish modeling:export"),
    (
        "can_manage",
        _("Runs"),
        "modeling:runs modeling:leaderboard modeling:replies modeling:upload modeling:chat "
        "modeling:studies modeling:study modeling:comparison modeling:experiments modeling:experiment",
    ),
    ("reads_guidelines", _("Guidelines"), "annotation:guidelines"),
    (
        "can_manage",
        _("Settings"),
        "settings protocol corpus:filter annotation:rules annotation:review_settings annotation:edit_guidelines "
        "annotation:rate crowd_settings team_rates jobs:webhooks",
    ),
]
_GUEST_SECTION = ("is_member", _("My participation"), "participation")
_RATING_SECTION = ("is_member", _("Rating"), "modeling:to_rate modeling:rate")


def get_navigation_context(request: HttpRequest) -> dict[str, Any]:
    access = getattr(request, "access", None)
    if access is None or request.resolver_match is None:
        return {}
    current_route = getattr(request, "section", request.resolver_match.view_name)
    is_rater = get_assigned_studies(access).filter(closed_at=None).exists()
    candidates = [*_SECTIONS, _RATING_SECTION] if is_rater else _SECTIONS
    candidates = [*candidates, _GUEST_SECTION] if access.user.is_guest else candidates
    sections = []
    for permission, label, route_names in candidates:
        if getattr(access, permission):
            routes = route_names.split()
            url = reverse(routes[0], args=[access.project.pk])
            sections.append({"label": label, "url": url, "is_current": current_route in routes})
    return {"access": access, "project": access.project, "sections": sections}
