"""Formats an audit entry's details in the active language."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from django.apps import apps
from django.db.models.enums import ChoicesType
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from duologue.accounts.models import Role

_EXTRA_LABELS = {
    **{f"is_{role}": role.label for role in Role},
    "team__name": _("Team"),
    "suspended": _("Suspended"),
    "annotator": _("Annotator"),
    "cleared": _("Personal data cleared"),
    "withdrawn": _("Withdrawn"),
    "version": _("Version"),
    "decision": _("Verdict"),
    "reasons": _("Reason codes"),
    "state": _("Status"),
    "dialogues": _("Dialogues"),
    "articles": _("Articles"),
    "release": _("Release"),
    "private": _("Private"),
    "quotas": _("Topic quotas"),
    "topics": _("Topics"),
    "seed": _("Seed"),
    "revision": _("Revision"),
    "sample": _("Sample size"),
    "read": _("Of the sample read"),
    "defects": _("Defects"),
    "utterance": _("Utterance"),
    "start": _("From character"),
    "end": _("To character"),
    "what": _("Personal data"),
    "phone": _("Phone number"),
    "id_card": _("ID card number"),
    "email": _("E-mail address"),
    "wechat": _("WeChat id"),
    "qq": "QQ",
    "bank_card": _("Bank card number"),
    "passport": _("Passport number"),
    "selected": _("Text masked"),
    "removed_count": _("Removed"),
    "kept_count": _("Kept"),
    "ArticleSettings": _("Filter settings"),
    "RoomSettings": _("Rules and pairing"),
    "ReviewSettings": _("Review settings"),
    "LeaderboardSettings": _("Leaderboard"),
    "PaySettings": _("Rate"),
    "priced_credits": _("Earlier credits given this rate"),
    "Guidelines": _("Guidelines"),
    "Protocol": _("Protocol"),
    "Project": _("Project"),
    "CrowdSettings": _("Crowd"),
    "ConsentText": _("Consent"),
    "TeamRate": _("Rates of teams"),
    "Webhook": _("Webhooks"),
    "approved": _("Approved"),
}


@cache
def _get_labels() -> dict[str, Any]:
    """Map field names and choice values to labels, reusing the models' translations."""
    fields = [field for model in apps.get_models() for field in model._meta.fields]
    attributes = [attribute for model in apps.get_models() for attribute in vars(model).values()]
    choices = [choice for field in fields for choice in field.flatchoices]
    choices += [
        choice for attribute in attributes if isinstance(attribute, ChoicesType) for choice in attribute.choices
    ]
    choice_labels = {value: label for value, label in choices if isinstance(label, Promise)}
    field_labels = {field.name: field.verbose_name for field in fields if isinstance(field.verbose_name, Promise)}
    return choice_labels | field_labels | _EXTRA_LABELS


def format_audit_value(value: Any) -> str:
    if isinstance(value, Mapping):
        if value.keys() == {"from", "to"}:
            return f"{format_audit_value(value['from'])} → {format_audit_value(value['to'])}"
        if isinstance(value.get("utterance"), int):  # an index; pages count from 1
            value = {**value, "utterance": value["utterance"] + 1}
        entries = [
            f"{format_audit_value(key)}: {format_audit_value(item)}"
            for key, item in value.items()
            if item not in ([], "")
        ]
        return " · ".join(entries) or "–"
    if isinstance(value, list):
        return ", ".join(map(format_audit_value, value))
    if isinstance(value, bool):
        return str(_("yes") if value else _("no"))
    return "–" if value in (None, "") else str(_get_labels().get(value, value))
