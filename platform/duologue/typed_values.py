"""Validates JSON or TOML values against type annotations. Each error names the value's dotted key."""

from collections.abc import Collection, Iterable
from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from django.utils.translation import gettext as _

from duologue.errors import BadInput


class Bounds(NamedTuple):
    """Of a number, or of the length of a text or list."""

    minimum: int
    maximum: int


def join_key(parent: str, name: object) -> str:
    return f"{parent}.{name}" if parent else str(name)


class InvalidValue(BadInput):
    def __init__(self, key: str, cause: object) -> None:
        super().__init__(key, str(cause))
        self.key, self.cause = key, str(cause)

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


def check_keys(names: Iterable[str], valid_names: Collection[str], parent: str = "") -> None:
    for name in names:
        if name not in valid_names:
            nearest = get_close_matches(name[:100], valid_names, n=1, cutoff=0)[0]
            message = _("There is no key %(key)s. The nearest is %(nearest)s.")
            raise BadInput(message % {"key": join_key(parent, name[:100]), "nearest": join_key(parent, nearest)})


def check_type(value: Any, expected_type: type, key: str) -> None:
    accepted_types = {float: (float, int), list: (list, tuple)}.get(expected_type, (expected_type,))
    if type(value) not in accepted_types or (isinstance(value, str) and "\0" in value):
        causes = {
            str: _("Give a text."),
            int: _("Give a whole number."),
            float: _("Give a number."),
            bool: _("Give true or false."),
            list: _("Give a list."),
            dict: _("Give a table of keys."),
        }
        raise InvalidValue(key, causes[expected_type])


@cache
def _get_field_types(dataclass: type) -> dict[str, Any]:
    return get_type_hints(dataclass, include_extras=True)


def _check_bounds(value: Any, bounds: Bounds, key: str) -> None:
    if not bounds.minimum <= (value if isinstance(value, int) else len(value)) <= bounds.maximum:
        causes = {
            int: _("Give a number from %(minimum)s to %(maximum)s."),
            str: _("Give %(minimum)s to %(maximum)s characters."),
            tuple: _("Give %(minimum)s to %(maximum)s items."),
        }
        raise InvalidValue(key, causes[type(value)] % bounds._asdict())


def parse_value(annotation: Any, value: Any, key: str = "") -> Any:
    """Supports dataclasses, `tuple[T, ...]`, `Literal`, `Annotated[T, Bounds]` and scalar types."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        value = parse_value(arguments[0], value, key)
        _check_bounds(value, arguments[1], key)
    elif origin is Literal:
        if value not in arguments:
            raise InvalidValue(key, _("Give one of: %(values)s.") % {"values": ", ".join(map(repr, arguments))})
    elif origin is tuple:
        check_type(value, list, key)
        return tuple(parse_value(arguments[0], item, f"{key}[{index}]") for index, item in enumerate(value))
    elif is_dataclass(annotation) and isinstance(annotation, type):
        check_type(value, dict, key)
        field_types = _get_field_types(annotation)
        check_keys(value, field_types, key)
        for field in fields(annotation):
            if field.name not in value and field.default is MISSING:
                raise BadInput(_("The key %(key)s is missing.") % {"key": join_key(key, field.name)})
        return annotation(**{name: parse_value(field_types[name], value[name], join_key(key, name)) for name in value})
    else:
        check_type(value, annotation, key)
    return value
