"""Adds many members to a project, after a preview."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from duologue.accounts.access import Access
from duologue.accounts.members import Invitation, add_member, prepare_membership
from duologue.accounts.models import Membership, Role
from duologue.accounts.roster_files import RosterEntry
from duologue.errors import BadInput
from duologue.tracker import Tracker


class PreviewRow(NamedTuple):
    entry: RosterEntry
    membership: Membership | None  # unsaved for a new member; None if the row has an error
    error: str

    @property
    def roles(self) -> list[Role]:
        return [Role(role) for role in self.entry.roles]


def _get_member_arguments(entry: RosterEntry) -> dict[str, Any]:
    return {"username": entry.username, "name": entry.name, "roles": entry.roles, "team": entry.team}


def preview_roster(access: Access, entries: Sequence[RosterEntry]) -> list[PreviewRow]:
    rows = []
    seen_usernames = set()
    for entry in entries:
        try:
            if entry.error:
                raise BadInput(entry.error)
            membership = prepare_membership(access=access, **_get_member_arguments(entry))
            username = membership.user.username
            if username.lower() in seen_usernames:
                raise BadInput(_("%(username)s stands in the table twice.") % {"username": username})
            seen_usernames.add(username.lower())
            rows.append(PreviewRow(entry, membership, ""))
        except BadInput as error:
            rows.append(PreviewRow(entry, None, str(error)))
    return rows


def add_roster_members(
    *, access: Access, entries: Sequence[RosterEntry], request_key: str = ""
) -> list[Invitation | BadInput]:
    """Add a member for each of `entries`. If any is invalid beforehand, none is added.

    A row that becomes invalid meanwhile gives its error as the result, so that the other rows' links are not lost.
    """
    for row in preview_roster(access, entries):
        if row.error:
            raise BadInput(
                _("Row %(number)s: %(cause)s Nobody was added.") % {"number": row.entry.row_number, "cause": row.error}
            )

    def add_entry(entry: RosterEntry) -> Invitation | BadInput:
        try:
            return add_member(access=access, request_key=request_key, **_get_member_arguments(entry))
        except BadInput as error:
            return BadInput(_("Row %(number)s was not added: %(cause)s") % {"number": entry.row_number, "cause": error})

    return Tracker().map_in_transactions(add_entry, entries)
