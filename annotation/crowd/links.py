"""Join links: creating and changing them, and reading a platform's ids from the address."""

import re
import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _

from annotation.ledger import get_dialogue_rate
from annotation.models import JoinLink, Outcome, PaySettings
from duologue.accounts.audit import Action, audit_field_changes, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.members import get_or_create_team
from duologue.accounts.models import Project, User
from duologue.errors import BadInput

DEFAULT_DAYS, MAX_DAYS = 7, 365
EDITABLE_FIELDS = ("capacity", "expires_at", "needs_approval", "is_revoked", "codes", "completion_url", "base_reward")
ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

# Prolific's names, then MTurk's, then the product's own.
_PARAMETERS_BY_FIELD = {
    "external_id": ("PROLIFIC_PID", "workerId", "participant_id"),
    "study_id": ("STUDY_ID", "hitId", "study_id"),
    "session_id": ("SESSION_ID", "assignmentId", "session_id"),
}
_MTURK_PREVIEW = "ASSIGNMENT_ID_NOT_AVAILABLE"
_PROLIFIC_QUERY = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"
_PROLIFIC_COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc={code}"
_CODE_CHARACTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


def get_join_url(link: JoinLink) -> str:
    return settings.PUBLIC_URL + reverse("join", args=[link.token])


def get_study_url(link: JoinLink) -> str:
    """The address to give the platform, with the placeholders that it fills in."""
    return get_join_url(link) + (_PROLIFIC_QUERY if link.platform == JoinLink.Platform.PROLIFIC else "")


def get_completion_url(link: JoinLink, code: str) -> str:
    return link.completion_url.replace("{code}", quote(code))


def parse_platform_ids(query: Mapping[str, Any]) -> dict[str, str]:
    """An id that is malformed, such as a placeholder that was not filled in, counts as missing."""
    if query.get("assignmentId") == _MTURK_PREVIEW:
        raise BadInput(_("This is a preview. Accept the task first, and then open its link."))
    values = {
        field: next((query[name].strip() for name in names if query.get(name)), "")
        for field, names in _PARAMETERS_BY_FIELD.items()
    }
    return {field: value if ID_PATTERN.fullmatch(value) else "" for field, value in values.items()}


def _check_link(link: JoinLink) -> None:
    codes = list(link.codes.values())
    if (
        link.codes.keys() != set(Outcome.values)
        or len(set(codes)) < len(codes)
        or not all(map(ID_PATTERN.fullmatch, codes))
    ):
        raise BadInput(_("Each outcome needs a code of its own, made of letters and digits."))
    try:
        link.clean_fields()
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise BadInput(f"{name}: {messages[0]}") from error
    if link.completion_url and not link.completion_url.startswith(("http://", "https://")):
        raise BadInput(_("Give an address that starts with http:// or https://."))


@transaction.atomic
def create_link(
    *, project: Project, actor: User | None, team: str, days: int = DEFAULT_DAYS, **fields: Any
) -> JoinLink:
    lock_project(project.pk)
    if not (link_team := get_or_create_team(project, team)):
        raise BadInput(_("A join link needs a team."))
    if get_dialogue_rate(PaySettings.get_for_project(project.pk), link_team.pk) is None:
        raise BadInput(_("Participants are told their pay, so set the rate first. It can be 0 for volunteers."))
    link = JoinLink(
        project=project,
        team=link_team,
        token=secrets.token_urlsafe(12),
        expires_at=timezone.now() + timedelta(days=days),
        codes={outcome: get_random_string(8, _CODE_CHARACTERS) for outcome in Outcome.values},
        **fields,
    )
    if link.platform == JoinLink.Platform.PROLIFIC:
        link.completion_url = link.completion_url or _PROLIFIC_COMPLETION_URL
    _check_link(link)
    link.save()
    record_audit_entry(
        project.pk, actor, Action.CROWD, f"#{link.pk}", team__name=link_team.name, capacity=link.capacity
    )
    return link


@transaction.atomic
def update_link(link: JoinLink, actor: User | None, **changes: Any) -> None:
    """People who have joined go on, and those who have a code keep it."""
    lock_project(link.project_id)
    link.refresh_from_db()
    for name, value in changes.items():
        setattr(link, name, link.codes | value if name == "codes" else value)
    _check_link(link)
    with audit_field_changes(link, list(changes), actor, Action.CROWD, f"#{link.pk}"):
        link.save(update_fields=list(changes))
