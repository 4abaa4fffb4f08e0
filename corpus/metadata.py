"""The `metadata` of articles, dialogues and utterances, and the extra keys that an admin keeps as metadata."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson
from django.utils.translation import gettext as _

from duologue.errors import BadInput

MAX_METADATA_BYTES = 16_000
METADATA_KEY = "metadata"

_MAX_LISTED_KEYS = 100

type Metadata = dict[str, Any]


def get_extra_values(record: Mapping[str, Any], used_keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in used_keys and value not in (None, "")}


def _parse_object(value: Any) -> Metadata:
    """A table's cell holds the object as JSON text. Any other value is kept under the key `metadata`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    return value if isinstance(value, dict) else {METADATA_KEY: value}


def _remove_nul(value: Any) -> Any:
    """PostgreSQL's JSON cannot hold NUL."""
    if isinstance(value, dict):
        return {_remove_nul(key): _remove_nul(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_remove_nul, value))
    return value.replace("\0", "") if isinstance(value, str) else value


class MetadataCollector:
    def __init__(self, keep_keys: Iterable[str] = ()) -> None:
        self._keep_keys = set(keep_keys)
        self._ignored_keys: set[str] = set()

    @property
    def ignored_keys(self) -> list[str]:
        return sorted(_remove_nul(key.encode(errors="replace").decode())[:200] for key in self._ignored_keys)

    def collect(self, extra: Mapping[str, Any]) -> Metadata:
        """`extra` has the keys of a record that its reader did not use."""
        if not extra:
            return {}
        if len(self._ignored_keys) < _MAX_LISTED_KEYS:
            self._ignored_keys.update(list(extra.keys() - self._keep_keys - {METADATA_KEY})[:_MAX_LISTED_KEYS])
        metadata = {key: value for key, value in extra.items() if key in self._keep_keys and key != METADATA_KEY}
        if METADATA_KEY in extra:
            metadata |= _parse_object(extra[METADATA_KEY])
        try:
            content = orjson.dumps(metadata, default=float)
        except TypeError as error:
            raise BadInput(_("The metadata is nested too deeply, or has a value that JSON cannot hold.")) from error
        if len(content) > MAX_METADATA_BYTES:
            raise BadInput(_("Metadata has at most %(limit)s bytes.") % {"limit": f"{MAX_METADATA_BYTES:,}"})
        return _remove_nul(orjson.loads(content))


def dump_metadata(metadata: Metadata | None) -> str | None:
    """The value of a JSON column for `insert_rows`."""
    return orjson.dumps(metadata).decode() if metadata else None
