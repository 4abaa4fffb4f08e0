"""The People page: adding members, and changing their roles, names and sign-in links."""

from typing import Any

from django.contrib import messages
from django.core import signing
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from duologue.accounts import members as services
from duologue.accounts.access import Access, ProjectRequest, can_issue_link, project_view
from duologue.accounts.credentials import LINK_EXPIRY_DAYS, create_request_key
from duologue.accounts.forms import PersonForm, RenameForm, RolesForm, RosterForm
from duologue.accounts.locks import lock_on_post
from duologue.accounts.models import Membership, Role
from duologue.accounts.roster import add_roster_members, preview_roster
from duologue.accounts.roster_files import RosterEntry, read_roster
from duologue.errors import BadInput
from duologue.tracker import Tracker
from duologue.ui.forms import capture_form_errors, get_post_data, redirect_back
from duologue.ui.pagination import paginate_items
from duologue.ui.versioned_forms import read_version
from duologue.versions import EditConflict, check_conflicts, compute_version, get_edited_values

_ROSTER_SALT = "roster"


def _get_membership_or_404(request: ProjectRequest, user_id: int) -> Membership:
    return get_object_or_404(request.access.get_visible_memberships().select_related("user", "team"), user=user_id)


def _get_request_key(request: ProjectRequest) -> str:
    return request.POST.get("request_key", "")


def _get_editable_roles(access: Access) -> list[Role]:
    return list(Role) if access.can_manage else [Role.ANNOTATOR]


def _get_row_values(access: Access, roles: list[Role], team: object) -> dict[str, Any]:
    """Return the values of a member's row. Each role is a value of its own, so that two admins' edits merge."""
    values: dict[str, Any] = {role.value: role in roles for role in _get_editable_roles(access)}
    return values | ({"team": " ".join(str(team or "").split())} if access.can_manage else {})


@never_cache
@project_view("can_oversee")
def list_members(request: ProjectRequest) -> HttpResponse:
    access = request.access
    person_form = PersonForm(get_post_data(request, "person"), for_admin=access.can_manage)
    roster_form = RosterForm(get_post_data(request, "roster"), request.FILES or None)
    if person_form.is_valid():
        with capture_form_errors(person_form):
            role = person_form.cleaned_data.pop("role", Role.ANNOTATOR)
            invitation = services.add_member(
                access=access, roles=[role], request_key=_get_request_key(request), **person_form.cleaned_data
            )
            return _render_links(request, [invitation])
    if roster_form.is_valid():
        with capture_form_errors(roster_form):
            return _render_roster_preview(request, roster_form)
    memberships = access.get_visible_memberships().filter(user__is_active=True).select_related("user", "team")
    page = paginate_items(request, memberships.order_by("user__username"), size=100)
    context = {
        "page": page,
        "rows": [(member, compute_version(_get_row_values(access, member.roles, member.team))) for member in page],
        "roles": _get_editable_roles(access),
        "teams": request.project.teams.all() if access.can_manage else [],
        "person_form": person_form,
        "roster_form": roster_form,
        "request_key": create_request_key(),
    }
    return render(request, "accounts/people.html", context)


def _render_roster_preview(request: ProjectRequest, form: RosterForm) -> HttpResponse:
    roster = read_roster(form.get_source())
    rows = preview_roster(request.access, roster.entries)
    context = {
        "form": form,
        "rows": sorted(rows, key=lambda row: not row.error),
        "has_errors": any(row.error for row in rows),
        "ignored_columns": roster.ignored_columns,
        "signed_entries": signing.dumps(roster.entries, salt=_ROSTER_SALT, compress=True),
        "request_key": create_request_key(),
    }
    return render(request, "accounts/roster.html", context)


@require_POST
@project_view("can_oversee")
def confirm_roster(request: ProjectRequest) -> HttpResponse:
    try:
        entries = [RosterEntry(*row) for row in signing.loads(request.POST.get("entries", ""), salt=_ROSTER_SALT)]
    except signing.BadSignature as error:
        raise BadInput(_("The server did not understand this. Reload the page.")) from error
    invitations = []
    for result in add_roster_members(access=request.access, entries=entries, request_key=_get_request_key(request)):
        if isinstance(result, BadInput):
            messages.error(request, str(result))
        else:
            invitations.append(result)
    return _render_links(request, invitations)


@require_POST
@project_view("can_oversee")
@lock_on_post
def set_roles(request: ProjectRequest, user_id: int) -> HttpResponse:
    """Save the values that were edited in a member's row. For htmx, respond with the row's status and new version."""
    access = request.access
    membership = _get_membership_or_404(request, user_id)
    form = RolesForm(request.POST)
    if not form.is_valid():
        raise BadInput(_("The server did not understand this. Reload the page."))
    stored = _get_row_values(access, membership.roles, membership.team)
    submitted = _get_row_values(access, form.cleaned_data["roles"], request.POST.get("team", membership.team))
    version = read_version(request.POST, stored)
    edited = get_edited_values(version, submitted)
    merged = stored | edited
    error: BadInput | None = None
    try:
        check_conflicts(version, stored, edited, {"team": _("Team"), **dict(Role.choices)})
        roles = [role for role in Role if merged.get(role)]
        services.update_membership(access=access, membership=membership, roles=roles, team=merged.get("team"))
        version = compute_version(merged)
    except EditConflict as conflict:
        error = conflict
        version |= compute_version({name: stored[name] for name in conflict.messages_by_field})
    except BadInput as bad_input:
        error = bad_input
    is_fragment = "HX-Request" in request.headers
    if is_fragment and (error or merged == submitted):
        context = {"version": version, "error": error, "is_conflict": isinstance(error, EditConflict), "is_saved": True}
        return render(request, "accounts/people.html#status", context)
    if error:
        raise error
    messages.success(request, _("The roles of %(name)s are saved.") % {"name": membership.user})
    return HttpResponseClientRefresh() if is_fragment else redirect("accounts:people", request.project.pk)


@project_view("can_oversee")
@lock_on_post
def rename_member(request: ProjectRequest, user_id: int) -> HttpResponse:
    membership = _get_membership_or_404(request, user_id)
    user = membership.user
    form = RenameForm(get_post_data(request), initial={"username": user.username, "name": user.name})
    if form.is_valid():
        with capture_form_errors(form):
            services.rename_member(access=request.access, membership=membership, **form.cleaned_data)
            messages.success(request, _("Saved."))
            return redirect("accounts:people", request.project.pk)
    return render(request, "accounts/rename.html", {"form": form, "person": user})


@require_POST
@project_view("can_oversee")
def reissue_link(request: ProjectRequest, user_id: int) -> HttpResponse:
    return _reissue_links(request, [_get_membership_or_404(request, user_id)])


@require_POST
@project_view("can_oversee")
def reissue_unused_links(request: ProjectRequest) -> HttpResponse:
    never_signed_in = request.access.get_visible_memberships().filter(user__last_login=None, suspended=False)
    memberships = [
        membership
        for membership in never_signed_in.select_related("user").order_by("user__username")
        if membership.roles and can_issue_link(request.user, membership.user)
    ]
    return _reissue_links(request, memberships)


def _reissue_links(request: ProjectRequest, memberships: list[Membership]) -> HttpResponse:
    def reissue(membership: Membership) -> services.Invitation:
        return services.reissue_link(membership=membership, actor=request.user, request_key=_get_request_key(request))

    return _render_links(request, Tracker().map_in_transactions(reissue, memberships))


@require_POST
@project_view("can_manage")
@lock_on_post
def set_suspended(request: ProjectRequest, user_id: int) -> HttpResponse:
    membership = _get_membership_or_404(request, user_id)
    suspended = request.POST.get("suspended") == "yes"
    services.update_membership(
        access=request.access, membership=membership, roles=membership.roles, suspended=suspended
    )
    return redirect_back(request, "accounts:people", request.project.pk)


def _render_links(request: ProjectRequest, invitations: list[services.Invitation]) -> HttpResponse:
    context = {"invitations": invitations, "days": LINK_EXPIRY_DAYS, "request_key": create_request_key()}
    return render(request, "accounts/links.html", context)
