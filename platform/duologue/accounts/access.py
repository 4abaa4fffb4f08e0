"""Permission checks, shared by views, the API and sockets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Concatenate

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.translation import gettext as _

from duologue.accounts.models import Membership, Project, Role, User

_HAS_ROLE = Q(is_annotator=True) | Q(is_reviewer=True) | Q(is_lead=True) | Q(is_admin=True)
_HAS_ACTIVE_ROLE = _HAS_ROLE & Q(suspended=False)


@dataclass(frozen=True)
class Access:
    user: User
    project: Project
    roles: frozenset[Role]
    team_id: int | None = None

    @property
    def is_member(self) -> bool:
        return bool(self.roles)

    @property
    def can_manage(self) -> bool:
        return Role.ADMIN in self.roles

    @property
    def can_use_outside_services(self) -> bool:
        """Whether the user may send the project's data to another host, with the installation's credentials."""
        return self.can_manage and self.user.is_site_admin

    @property
    def can_review(self) -> bool:
        return Role.REVIEWER in self.roles or self.can_manage

    @property
    def can_annotate(self) -> bool:
        return Role.ANNOTATOR in self.roles

    @property
    def leads_team(self) -> bool:
        return Role.LEAD in self.roles and self.team_id is not None

    @property
    def can_oversee(self) -> bool:
        """Whether the user manages members and deliveries: an admin for the project, a lead for their team."""
        return self.can_manage or self.leads_team

    @property
    def can_see_work(self) -> bool:
        return self.can_oversee or self.can_annotate

    @property
    def reads_guidelines(self) -> bool:
        """Whether the menu lists the guidelines. An admin opens and edits them from the rooms page instead."""
        return self.can_annotate or not self.can_manage

    def get_visible_memberships(self) -> QuerySet[Membership]:
        """Return the memberships whose work this user may view."""
        memberships = Membership.objects.filter(project=self.project)
        if self.can_manage:
            return memberships
        return memberships.filter(team=self.team_id) if self.leads_team else memberships.filter(user=self.user)


class UserRequest(HttpRequest):
    user: User


class ProjectRequest(UserRequest):
    access: Access
    project: Project
    section: str  # set only when the menu should highlight a page other than the current one


def get_access(project_id: int, user: User) -> Access | None:
    """Return the user's access, or None if the project does not exist or the user has no role in it."""
    membership = Membership.objects.filter(project=project_id, user=user).select_related("project").first()
    roles = _get_effective_roles(membership, is_site_admin=user.is_site_admin)
    if not roles or not user.is_active:
        return None
    project = membership.project if membership else Project.objects.filter(pk=project_id).first()
    return Access(user, project, roles, membership.team_id if membership else None) if project else None


def _get_effective_roles(membership: Membership | None, *, is_site_admin: bool) -> frozenset[Role]:
    granted_roles = membership.roles if membership and not membership.suspended else []
    return frozenset([*granted_roles, Role.ADMIN] if is_site_admin else granted_roles)


def recheck_permissions(checks: Sequence[tuple[Access, str]]) -> list[bool]:
    """Recheck each (access, permission) of a long-lived connection. A changed password fails the check too."""
    users = User.objects.filter(pk__in={access.user.pk for access, _permission in checks}, is_active=True)
    accounts = {row[0]: row[1:] for row in users.values_list("pk", "password", "is_site_admin")}
    memberships = {
        (membership.user_id, membership.project_id): membership
        for membership in Membership.objects.filter(user__in=accounts)
    }

    def is_permitted(access: Access, permission: str) -> bool:
        password, is_site_admin = accounts.get(access.user.pk, (None, False))
        roles = _get_effective_roles(memberships.get((access.user.pk, access.project.pk)), is_site_admin=is_site_admin)
        return password == access.user.password and getattr(replace(access, roles=roles), permission)

    return [is_permitted(*check) for check in checks]


def require_access(permission: str, project_id: int, user: User) -> Access:
    """Return the user's access, or raise Http404 or PermissionDenied. `permission` names a property of Access."""
    access = get_access(project_id, user)
    if access is None:
        if membership := get_suspensions(user).filter(project=project_id).first():
            raise PermissionDenied(describe_suspension(membership))
        raise Http404
    if not getattr(access, permission):
        raise PermissionDenied
    return access


def get_member_projects(user: User) -> QuerySet[Project]:
    projects = Project.objects.order_by("-id")
    if user.is_site_admin:
        return projects
    return projects.filter(pk__in=user.memberships.filter(_HAS_ACTIVE_ROLE).values("project"))


def get_suspensions(user: User) -> QuerySet[Membership]:
    return user.memberships.filter(suspended=True).select_related("project").order_by("-project")


def describe_suspension(membership: Membership) -> str:
    values = {"project": membership.project, "reason": membership.suspension_reason}
    if values["reason"]:
        return _("You are suspended in %(project)s: %(reason)s") % values
    return _("You are suspended in %(project)s. Ask its admin why.") % values


def is_suspended_everywhere(user: User) -> bool:
    return user.memberships.filter(suspended=True).exists() and not get_member_projects(user).exists()


def get_administered_projects(user: User) -> QuerySet[Project]:
    project_ids = user.memberships.filter(is_admin=True, suspended=False).values("project")
    projects = Project.objects.all() if user.is_site_admin else Project.objects.filter(pk__in=project_ids)
    return projects.order_by("id")


def get_project_members(project: Project) -> QuerySet[User]:
    has_role = Q(pk__in=project.memberships.filter(_HAS_ACTIVE_ROLE).values("user"))
    return User.objects.filter(has_role | Q(is_site_admin=True), is_active=True).order_by("username")


def _build_managed_filter(actor: User) -> Q:
    """Match the memberships that `actor` manages: all as project admin, and non-staff ones in a team they lead."""
    actor_memberships = actor.memberships.filter(suspended=False)
    led_teams = actor_memberships.filter(is_lead=True, team__isnull=False).values("team")
    in_led_team = Q(team__in=led_teams, is_reviewer=False, is_lead=False, is_admin=False)
    return Q(project__in=actor_memberships.filter(is_admin=True).values("project")) | in_led_team


def can_change_membership(actor: User, membership: Membership) -> bool:
    return actor.is_site_admin or Membership.objects.filter(_build_managed_filter(actor), pk=membership.pk).exists()


def can_issue_link(actor: User, user: User) -> bool:
    """A sign-in link grants access to the whole account, so `actor` must manage every membership of `user`."""
    if actor.is_site_admin:
        return True
    return (
        actor.is_active
        and not user.is_site_admin
        and not user.memberships.exclude(_build_managed_filter(actor)).exists()
    )


def can_remove_user(actor: User, user: User) -> bool:
    """Removal affects every project of `user`, so `actor` must be an admin of all of them."""
    is_admin_of_all = not user.memberships.exclude(project__in=get_administered_projects(actor)).exists()
    return is_admin_of_all and (actor.is_site_admin or not user.is_site_admin)


def can_enrol_user(actor: User, user: User) -> bool:
    """Whether `actor` already manages the account `user`. If not, the username may belong to an unrelated person."""
    return actor.is_site_admin or user.memberships.filter(_build_managed_filter(actor)).exists()


type ProjectView = Callable[Concatenate[ProjectRequest, ...], HttpResponseBase]


def project_view(permission: str) -> Callable[[ProjectView], Callable[..., HttpResponseBase]]:
    """Check `permission` for the project in the URL, and set `request.access` and `request.project`."""

    def decorate(view: ProjectView) -> Callable[..., HttpResponseBase]:
        @login_required
        @wraps(view)
        def wrapper(request: ProjectRequest, project_id: int, **kwargs: Any) -> HttpResponseBase:
            request.access = require_access(permission, project_id, request.user)
            request.project = request.access.project
            return view(request, **kwargs)

        return wrapper

    return decorate
