"""Removes a person from the whole site: their identity is erased, and their work stays or is withdrawn."""

from datetime import timedelta
from functools import partial

from axes.utils import reset as reset_sign_in_attempts
from django.db import transaction
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _

from annotation.crowd.personal_data import erase_participant
from annotation.models import Room, Ticket
from annotation.rooms.deadlines import close_room
from corpus.dialogues.masking import flag_name
from corpus.dialogues.queries import get_containing_release_numbers, get_contributed_dialogues
from corpus.dialogues.withdrawal import withdraw_dialogues
from corpus.models import Dialogue, Revision
from duologue.accounts.access import Access, can_remove_user
from duologue.accounts.audit import Action, record_audit_entry, replace_audited_username
from duologue.accounts.locks import lock_project
from duologue.accounts.models import AuditEntry, Project, Role, User
from duologue.database import truncate_wal
from duologue.errors import BadInput
from duologue.site.startup import delete_upgrade_copies


@transaction.atomic
def remove_person(*, access: Access, person: User, withdraw: bool) -> list[int]:
    """Return the numbers of this project's releases that contain dialogues by `person`. Releases are immutable."""
    if person == access.user:
        raise BadInput(_("You cannot remove yourself. Ask another admin."))
    if not can_remove_user(access.user, person):
        raise BadInput(_("%(name)s has roles that you are not in charge of. Ask a site admin.") % {"name": person})
    erase_person(person, actor=access.user, withdraw=withdraw)
    return get_containing_release_numbers(access.project, get_contributed_dialogues(access.project, person))


@transaction.atomic
def erase_person(person: User, *, actor: User, withdraw: bool) -> None:
    projects = list(Project.objects.filter(memberships__user=person).order_by("id"))
    for project in projects:
        lock_project(project.pk)
        flag_name(Revision.objects.filter(dialogue__in=get_contributed_dialogues(project, person)), str(person))
    _anonymize_user(person)
    transaction.on_commit(partial(delete_upgrade_copies, min_age=timedelta(0)))  # they hold the name
    transaction.on_commit(truncate_wal)
    for room in Room.objects.filter(seats__user=person, phase__in=Room.LIVE):
        close_room(room)
    for project in projects:
        dialogues = get_contributed_dialogues(project, person)
        withdrawn_ids = withdraw_dialogues(project.pk, dialogues, Dialogue.Withdrawal.AUTHOR) if withdraw else []
        record_audit_entry(project.pk, actor, Action.REMOVED, person.username, withdrawn=len(withdrawn_ids))
    erase_participant(person)


def _anonymize_user(person: User) -> None:
    """Erase the identity of `person` but keep the row, so that verdict and statement totals do not change."""
    old_username = person.username
    anonymous_username = f"removed-{get_random_string(8, '0123456789abcdef')}"
    person.username = anonymous_username
    person.name = ""
    person.last_login = None
    person.is_active = person.is_site_admin = False
    person.set_unusable_password()
    person.save()
    person.tokens.all().delete()
    person.links.all().delete()
    person.studies.clear()
    person.memberships.update(**{f"is_{role}": False for role in Role})
    Ticket.objects.filter(user=person).delete()
    reset_sign_in_attempts(username=old_username.lower())
    replace_audited_username(old_username, anonymous_username)
    AuditEntry.objects.filter(action=Action.RENAMED, subject=anonymous_username).update(details={})
