"""Adds members to a project and changes their roles."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db import transaction
from django.utils.translation import gettext as _

from duologue.accounts.access import (
    Access,
    can_change_membership,
    can_enrol_user,
    can_issue_link,
    is_suspended_everywhere,
)
from duologue.accounts.audit import Action, audit_field_changes, record_audit_entry, replace_audited_username
from duologue.accounts.credentials import find_issued_link, is_request_stale, issue_link
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Membership, Project, Role, Team, User
from duologue.errors import BadInput

_AUDITED_FIELDS = [*(f"is_{role}" for role in Role), "team__name", "suspended"]


@dataclass(frozen=True)
class Invitation:
    membership: Membership
    link: str | None  # None if the account already existed


def clean_username(raw_username: str) -> str:
    username = " ".join(User.normalize_username(raw_username).split())
    if not 0 < len(username) <= 40 or not username.isprintable():
        raise BadInput(_("A username has 1 to 40 visible characters."))
    return username


def _check_not_removed(user: User) -> None:
    if not user.is_active:
        raise BadInput(_("The person has been removed."))


def _clean_name(raw_name: str) -> str:
    name = " ".join(raw_name.split())
    if len(name) > 80 or not name.isprintable():
        raise BadInput(_("A name has at most 80 visible characters."))
    return name


def find_team(project: Project, name: str) -> Team | None:
    """Return the team called `name`, or else one that differs only in case."""
    teams = list(project.teams.filter(name__iexact=_clean_name(name)))
    return min(teams, key=lambda team: team.name != _clean_name(name), default=None)


def get_or_create_team(project: Project, name: str) -> Team | None:
    """Get or create the team called `name`. Return None if `name` is blank."""
    name = _clean_name(name)
    return (find_team(project, name) or project.teams.get_or_create(name=name)[0]) if name else None


def prepare_membership(
    *, access: Access, username: str, name: str = "", roles: Collection[str], team: str = ""
) -> Membership:
    """Check the arguments of `add_member` without writing. Return the stored membership, or an unsaved one."""
    username = clean_username(username)
    name = _clean_name(name)
    team = _clean_name(team)
    user = User.objects.filter_by_username(username).first()
    if user and (not can_enrol_user(access.user, user) or (name and user.name and name != user.name)):
        raise BadInput(_("The username %(username)s belongs to someone else.") % {"username": username})
    membership = access.project.memberships.filter(user=user).first() if user else None
    membership = membership or Membership(
        project=access.project,
        user=user or User(username=username, name=name),
        team_id=None if access.can_manage else access.team_id,
    )
    if team and membership.team and str(membership.team).lower() != team.lower():
        raise BadInput(
            _("%(username)s is in the team %(team)s already. A namesake needs another username.")
            % {"username": username, "team": membership.team}
        )
    _check_membership_change(access, membership, {*membership.roles, *roles}, team or None, None)
    return membership


@transaction.atomic
def add_member(
    *, access: Access, username: str, name: str = "", roles: Collection[str], team: str = "", request_key: str = ""
) -> Invitation:
    """Add `roles` to the existing roles of `username`, creating the account and the membership if necessary."""
    lock_project(access.project.pk)
    membership = prepare_membership(access=access, username=username, name=name, roles=roles, team=team)
    user = membership.user
    if user.pk:
        link = find_issued_link(user, request_key)
    else:
        user.set_unusable_password()
        user.save()
        link = issue_link(user=user, issuer=access.user, request_key=request_key)
    if not membership.pk:
        membership.save()
    _save_membership(access, membership, {*membership.roles, *roles}, team or None, None)
    return Invitation(membership, link)


@transaction.atomic
def update_membership(
    *,
    access: Access,
    membership: Membership,
    roles: Collection[str],
    team: str | None = None,
    suspended: bool | None = None,
) -> None:
    """Replace the roles of `membership`. If `team` or `suspended` is None, that field is unchanged."""
    _check_membership_change(access, membership, roles, team, suspended)
    _save_membership(access, membership, roles, team, suspended)
    if is_suspended_everywhere(membership.user):
        membership.user.links.all().delete()


def _check_membership_change(
    access: Access, membership: Membership, roles: Collection[str], team: str | None, suspended: bool | None
) -> None:
    _check_not_removed(membership.user)
    if not access.can_manage:
        changes_team = team is not None and team != str(membership.team)
        is_managed = not membership.pk or can_change_membership(access.user, membership)
        if changes_team or suspended is not None or set(roles) - {Role.ANNOTATOR} or not is_managed:
            raise BadInput(_("A team lead manages only the annotators of their own team."))
    elif membership.user.is_site_admin:
        if suspended:
            raise BadInput(_("A site admin is an admin of every project, and cannot be suspended."))
    elif membership.user == access.user and (Role.ADMIN not in roles or suspended):
        raise BadInput(_("You cannot take away your own admin role. Ask another admin."))
    if Role.LEAD in roles and not (membership.team if team is None else team.strip()):
        raise BadInput(_("A team lead needs a team."))


def _save_membership(
    access: Access, membership: Membership, roles: Collection[str], team: str | None, suspended: bool | None
) -> None:
    with audit_field_changes(membership, _AUDITED_FIELDS, access.user, Action.PERSON, membership.user.username):
        for role in Role:
            setattr(membership, f"is_{role}", role in roles)
        membership.team = membership.team if team is None else get_or_create_team(access.project, team)
        if suspended and not membership.suspended:
            membership.suspension_counts = None
        membership.suspended = membership.suspended if suspended is None else suspended
        membership.save()


@transaction.atomic
def rename_member(*, access: Access, membership: Membership, username: str, name: str) -> None:
    """Change the account's `username` and `name`, which apply in every project."""
    user = membership.user
    _check_not_removed(user)
    new_values = {"username": clean_username(username), "name": _clean_name(name)}
    changes = {
        field: {"from": getattr(user, field), "to": value}
        for field, value in new_values.items()
        if value != getattr(user, field)
    }
    if not changes:
        return
    if user != access.user and not can_issue_link(access.user, user):
        raise BadInput(_("%(name)s has roles that you are not in charge of. Ask a site admin.") % {"name": user})
    if User.objects.filter_by_username(new_values["username"]).exclude(pk=user.pk).exists():
        raise BadInput(_("The username %(username)s belongs to someone else.") % new_values)
    replace_audited_username(user.username, new_values["username"])
    user.username = new_values["username"]
    user.name = new_values["name"]
    user.save(update_fields=["username", "name"])
    record_audit_entry(membership.project_id, access.user, Action.RENAMED, user.username, **changes)


@transaction.atomic
def reissue_link(*, membership: Membership, actor: User, request_key: str = "") -> Invitation:
    """Repeating a request with the same `request_key` returns the same link."""
    lock_project(membership.project_id)
    user = membership.user
    _check_not_removed(user)
    if not can_issue_link(actor, user):
        raise BadInput(
            _("%(name)s has roles that you are not in charge of. Ask a site admin for the link.") % {"name": user}
        )
    if link := find_issued_link(user, request_key):
        return Invitation(membership, link)
    if is_request_stale(user, request_key):
        raise BadInput(
            _("%(name)s has signed in or got another link since you opened this page, so no new link was issued.")
            % {"name": user}
        )
    record_audit_entry(membership.project_id, actor, Action.LINK, user.username)
    return Invitation(membership, issue_link(user=user, issuer=actor, request_key=request_key))
