"""Optimistic concurrency for forms. A version holds a hash of each value that a form was rendered from."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from django.db.models import Model, QuerySet
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from duologue.errors import BadInput

_MAX_SHOWN_CHARACTERS = 1_000

type Version = dict[str, str]


class EditConflict(BadInput):
    def __init__(self, messages_by_field: dict[str, str]) -> None:
        super().__init__(" ".join(messages_by_field.values()))
        self.messages_by_field = messages_by_field


def _normalize_value(value: Any) -> str:
    """Return the same text for a stored value and for what a browser posts back when it is unchanged."""
    match value:
        case None:
            return ""
        case bool():
            return str(value)
        case int() | float() | Decimal():
            return repr(float(value))
        case Model():
            return str(value.pk)
        case Mapping():
            return _normalize_value([f"{key}: {item}" for key, item in value.items()])
        case list() | QuerySet():
            return repr(sorted(map(_normalize_value, value)))
    return str(value).replace("\r\n", "\n").strip()


def _hash_value(value: Any) -> str:
    return hashlib.blake2s(_normalize_value(value).encode(errors="replace"), digest_size=6).hexdigest()


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}: {item}" for key, item in value.items()]
    if isinstance(value, list | QuerySet):
        value = ", ".join(map(str, value))
    return Truncator("" if value is None else value).chars(_MAX_SHOWN_CHARACTERS)


def compute_version(values: Mapping[str, Any]) -> Version:
    return {name: _hash_value(value) for name, value in values.items()}


def get_edited_values(version: Version, submitted: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `submitted` values that were rendered, and that differ from what was rendered."""
    return {name: value for name, value in submitted.items() if version.get(name) not in (None, _hash_value(value))}


def check_conflicts(
    version: Version, stored: Mapping[str, Any], edited: Mapping[str, Any], labels: Mapping[str, Any]
) -> None:
    """Raise EditConflict if an `edited` value would overwrite another one that was stored after `version`."""
    message = _("%(field)s was changed to “%(stored)s” after you opened this page. Your “%(edited)s” is not saved.")
    messages_by_field = {
        name: message % {"field": labels[name], "stored": _format_value(stored[name]), "edited": _format_value(value)}
        for name, value in edited.items()
        if _hash_value(stored[name]) not in (version.get(name), _hash_value(value))
    }
    if messages_by_field:
        raise EditConflict(messages_by_field)
