"""The audit log. An entry is written in the transaction of the change that it records."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import models, transaction

from duologue.accounts.models import AuditEntry, User

Action = AuditEntry.Action


def record_audit_entry(project_id: int, actor: User | None, action: Action, subject: object, **details: Any) -> None:
    AuditEntry.objects.create(project_id=project_id, actor=actor, action=action, subject=str(subject), details=details)


@contextmanager
def audit_field_changes(
    row: models.Model, fields: Sequence[str], actor: User | None, action: Action, subject: object
) -> Iterator[None]:
    """Write an audit entry with the old and new values of those `fields` of `row` that the block changes.

    `row` must have a `project` field.
    """
    stored_values = type(row)._default_manager.filter(pk=row.pk).values("project", *fields)
    with transaction.atomic():
        before = stored_values.get()
        yield
        after = stored_values.get()
        changes = {
            field: {"from": before[field], "to": after[field]} for field in fields if before[field] != after[field]
        }
        if changes:
            record_audit_entry(after["project"], actor, action, subject, **changes)


def save_settings(row: models.Model, fields: Sequence[str], actor: User | None) -> None:
    with audit_field_changes(row, fields, actor, Action.SETTINGS, type(row).__name__):
        row.save(update_fields=fields)


def replace_audited_username(old_username: str, new_username: str) -> None:
    """Entries name a person by their current username, so that removing the person finds them all."""
    actions = [Action.PERSON, Action.LINK, Action.REOPENED, Action.RENAMED]
    AuditEntry.objects.filter(action__in=actions, subject=old_username).update(subject=new_username)
    for entry in AuditEntry.objects.filter(action=Action.REASSIGNED):
        usernames = entry.details["annotator"]
        if old_username in usernames.values():
            usernames.update({key: new_username for key in usernames if usernames[key] == old_username})
            entry.save()
