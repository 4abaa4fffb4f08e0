"""Operations on a settings document: nested tables of plain values, as TOML and JSON hold them."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w
from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files.sources import Source
from duologue.typed_values import check_keys, check_type, join_key

MAX_FILE_BYTES = 2_000_000

type Document = dict[str, Any]


def parse_toml(text: str) -> Document:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(_("This is not valid TOML: %(cause)s") % {"cause": error}) from error


def read_toml(source: Source) -> Document:
    if source.size > MAX_FILE_BYTES:
        raise BadInput(_("A settings file has at most 2 MB."))
    return parse_toml(source.read_text())


def format_toml(document: Document) -> str:
    return tomli_w.dumps(document, multiline_strings=True)


def get_table(document: Mapping[str, Any], name: str, valid_keys: Any, parent: str = "") -> Document:
    table = document.get(name, {})
    check_type(table, dict, join_key(parent, name))
    check_keys(table, valid_keys, join_key(parent, name))
    return table


def subtract_defaults(document: Mapping[str, Any], defaults: Mapping[str, Any], depth: int = 1) -> Document:
    """Tables below `depth` are values, which are kept whole. Those of speakers are one level deeper."""
    result = {}
    for name, value in document.items():
        if value != defaults.get(name):
            is_table = isinstance(value, dict) and depth
            result[name] = subtract_defaults(value, defaults[name], int(name == "speakers")) if is_table else value
    return result


def merge_documents(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Document:
    return dict(base) | {
        name: merge_documents(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in overrides.items()
    }


def iter_changes(before: Any, after: Any, key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each changed value's dotted key, with `from` and `to`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from iter_changes(before.get(name), after.get(name), join_key(key, name))
    elif before != after:
        yield key, {"from": before, "to": after}


def nest_values(values_by_key: Mapping[str, Any]) -> Document:
    document: Document = {}
    for key, value in values_by_key.items():
        *parents, name = key.split(".")
        table = document
        for parent in parents:
            table = table.setdefault(parent, {})
        table[name] = value
    return document
