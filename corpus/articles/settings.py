"""A project's article settings as plain data, for the API and the settings file. docs/articles.md lists the keys."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from corpus.models import ArticleSettings
from corpus.topics import FINANCE, KNOWN_TOPICS, MAX_OWN_TOPICS, Category, normalize_label, parse_own_topic
from duologue.accounts.audit import save_settings
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.files.sources import has_undecodable_bytes
from duologue.typed_values import check_keys
from duologue.versions import Version

type Changes = dict[str, Any]  # JSON values of the fields of ArticleSettings, for its `apply_changes`

MAX_QUOTA = 10**7

_CATEGORY_KEYS = ("topics", "sensitive")
_INTEGER_KEYS = ("min_length", "max_length", "dialogues_per_article")
_THRESHOLD_KEYS = ("duplicate_overlap", "guess_confidence", "sensitive_confidence")
_DATE_KEYS = ("earliest", "latest")
ALLOCATION_KEYS = ("quotas", "dialogues_per_article")  # the filter does not read these


def export_article_settings(project: Project) -> dict[str, Any]:
    """Has every key, with values that both TOML and JSON can hold."""
    return _export_settings(_load_settings(project))


def get_default_article_settings(language: str) -> dict[str, Any]:
    return _export_settings(ArticleSettings.build_defaults(language))


def validate_article_settings(project: Project, values: Mapping[str, Any]) -> Changes:
    """Returns the fields that `values`, a part of an export, would change. Writes nothing.

    Raises BadInput with a message that starts with the key.
    """
    stored = _load_settings(project)
    exported = _export_settings(stored)
    check_keys(values, exported)
    changes = _parse_categories(stored, values)
    settings = copy(stored).apply_changes(changes)
    for key, parse in _PARSERS.items():
        if key in values:
            with _prefix_errors(key):
                changes[key] = parse(settings, key, values[key])
    for lower_key, upper_key in (("min_length", "max_length"), _DATE_KEYS):
        lower, upper = ((exported | changes)[key] for key in (lower_key, upper_key))
        if lower not in (None, "") and upper not in (None, "") and lower > upper:
            message = _("%(lower_key)s = %(lower)s exceeds %(upper_key)s = %(upper)s.")
            details = {"lower_key": lower_key, "lower": lower, "upper_key": upper_key, "upper": upper}
            raise BadInput(f"{upper_key if upper_key in values else lower_key}: {message % details}")
    updated = _export_settings(settings.apply_changes(changes)) | {"own_topics": settings.own_topics}
    exported["own_topics"] = stored.own_topics
    return {name: value for name, value in changes.items() if updated[name] != exported[name]}


def save_article_changes(
    project: Project, changes: Changes, actor: User | None, version: Version | None = None
) -> ArticleSettings:
    """Runs in a transaction. The caller then passes the result to `refilter_articles`."""
    lock_project(project.pk)
    settings = ArticleSettings.get_for_project(project)
    if version:
        settings.check_changes(changes, version)
    save_settings(settings.apply_changes(changes), list(changes), actor)
    return settings


def _load_settings(project: Project) -> ArticleSettings:
    settings = ArticleSettings.objects.filter(project=project).first()
    settings = settings or ArticleSettings.build_defaults(project.language)
    settings.project = project
    return settings


def _export_settings(settings: ArticleSettings) -> dict[str, Any]:
    own_topics = settings.own_topics

    def export_category(name: str) -> str | dict[str, str]:
        return (
            {"name": name, "en": own_topics[name]["en"], "zh": own_topics[name]["zh"]} if name in own_topics else name
        )

    listed_names = {"", *KNOWN_TOPICS, *settings.topics, *settings.sensitive}
    aliases = {label: _get_settings_name(category) for label, category in sorted(settings.aliases.items())}
    return {
        **{key: list(map(export_category, getattr(settings, key))) for key in _CATEGORY_KEYS},
        **settings.get_values([*_INTEGER_KEYS, *_THRESHOLD_KEYS]),
        **{key: value.isoformat() if value else "" for key, value in settings.get_values(_DATE_KEYS).items()},
        "block_list": [term.strip() for term in settings.block_list.splitlines() if term.strip()],
        # An export defines only the own topics that it lists, so it can refer to no other.
        "aliases": {label: category for label, category in aliases.items() if category in listed_names},
        "quotas": {topic: settings.quotas[topic] for topic in settings.topics if topic in settings.quotas},
    }


@contextmanager
def _prefix_errors(key: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, ValidationError) as error:
        cause = " ".join(error.messages) if isinstance(error, ValidationError) else error
        raise BadInput(f"{key}: {cause}") from error


def _require_type[T](value: Any, expected_type: type[T], example: str) -> T:
    is_invalid_text = isinstance(value, str) and ("\0" in value or has_undecodable_bytes(value))
    if not isinstance(value, expected_type) or isinstance(value, bool) or is_invalid_text:
        message = _("Expected a value such as %(example)s, not %(value)s.")
        raise BadInput(message % {"example": example, "value": repr(value)[:60]})
    return value


def _find_nearest_name(name: str, names: Iterable[str]) -> str:
    return get_close_matches(name[:100], list(names), 1, 0)[0]


def _get_settings_name(category: str) -> str:
    return FINANCE if category == Category.ECONOMICS else category


def _parse_name(value: Any, names: list[str]) -> str:
    name = _get_settings_name(_require_type(value, str, '"sports"'))
    if name not in names:
        message = _("“%(name)s” is not a topic here. Did you mean “%(nearest)s”? Define a new one as {name, en, zh}.")
        raise BadInput(message % {"name": name[:100], "nearest": _find_nearest_name(name, names)})
    return name


def _parse_categories(stored: ArticleSettings, values: Mapping[str, Any]) -> Changes:
    """If only one of the two lists is given, its categories leave the other."""
    own_topics = dict(stored.own_topics)
    given: dict[str, list[str]] = {}
    for key in filter(values.__contains__, _CATEGORY_KEYS):
        names = []
        with _prefix_errors(key):
            for entry in _require_type(values[key], list, '["sports"]'):
                if isinstance(entry, Mapping):
                    own_topics |= parse_own_topic(entry)
                    names.append(entry["name"])
                else:
                    names.append(_parse_name(entry, [*KNOWN_TOPICS, *own_topics]))
                    if names[-1] in KNOWN_TOPICS:
                        own_topics.pop(names[-1], None)  # restores its built-in labels
            if len(own_topics) > MAX_OWN_TOPICS:
                raise BadInput(_("A project has at most %(limit)s own topics.") % {"limit": MAX_OWN_TOPICS})
        given[key] = list(dict.fromkeys(names))
    given_names = {name for names in given.values() for name in names}
    changes = {
        key: [name for name in getattr(stored, key) if name not in given_names] for key in _CATEGORY_KEYS
    } | given
    with _prefix_errors("topics"):
        if not changes["topics"]:
            raise BadInput(_("Choose at least one topic."))
    with _prefix_errors("sensitive"):
        copy(stored).apply_changes(changes)
    return {**changes, "own_topics": own_topics}


def _parse_number(settings: ArticleSettings, key: str, value: Any) -> float:
    field: Any = settings._meta.get_field(key)
    is_threshold = key in _THRESHOLD_KEYS and isinstance(value, float) and math.isfinite(value)
    if not is_threshold:
        _require_type(value, int, str(field.default))
    field.run_validators(value)
    return value


def _parse_date(settings: ArticleSettings, key: str, value: Any) -> str | None:
    if value in ("", None):
        return None
    if isinstance(value, date) and not isinstance(value, datetime):
        return value.isoformat()
    field: Any = settings._meta.get_field(key)
    return field.to_python(_require_type(value, str, "2024-12-31")).isoformat()


def _parse_block_list(settings: ArticleSettings, key: str, value: Any) -> str:
    return "\n".join(_require_type(term, str, '"casino"') for term in _require_type(value, list, '["casino"]'))


def _parse_aliases(settings: ArticleSettings, key: str, value: Any) -> dict[str, str]:
    names = ["", *KNOWN_TOPICS, *settings.own_topics]
    return {
        normalize_label(_require_type(label, str, '"soccer"')): _parse_name(category, names)
        for label, category in _require_type(value, dict, '{soccer = "sports"}').items()
    }


def _parse_quotas(settings: ArticleSettings, key: str, value: Any) -> dict[str, int]:
    quotas = {
        _parse_name(topic, settings.topics): _require_type(count, int, "500")
        for topic, count in _require_type(value, dict, "{sports = 500}").items()
    }
    if not all(0 <= count <= MAX_QUOTA for count in quotas.values()):
        raise BadInput(_("A quota is 0 to %(limit)s dialogues.") % {"limit": f"{MAX_QUOTA:,}"})
    return quotas


_PARSERS: dict[str, Callable[[ArticleSettings, str, Any], Any]] = {
    **dict.fromkeys([*_INTEGER_KEYS, *_THRESHOLD_KEYS], _parse_number),
    **dict.fromkeys(_DATE_KEYS, _parse_date),
    "block_list": _parse_block_list,
    "aliases": _parse_aliases,
    "quotas": _parse_quotas,
}
