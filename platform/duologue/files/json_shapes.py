"""Finds the records in a JSON value: wrapped, keyed by id, or stored by column as pandas does."""

from collections.abc import Collection, Iterator
from typing import Any

from duologue.files.tables import normalize_column_name

_MAX_WRAPPER_DEPTH = 5

type KeyedRecord = tuple[str, Any]  # the key is "" unless an object maps ids to records


class RecordFinder:
    """A record is an object with one of `record_keys`, under which it holds content and not other records."""

    def __init__(self, record_keys: Collection[str]) -> None:
        self._record_keys = record_keys

    def _is_record_key(self, key: str) -> bool:
        return key in self._record_keys or normalize_column_name(key) in self._record_keys

    def is_record(self, value: Any) -> bool:
        return isinstance(value, dict) and any(
            self._is_record_key(key) and not (isinstance(child, dict) or self._is_record_list(child))
            for key, child in value.items()
        )

    def _is_record_list(self, value: Any) -> bool:
        """Objects with a `type` are the blocks of one text."""
        first = value[0] if isinstance(value, list) and value else None
        return isinstance(first, dict) and len(first) > 1 and "type" not in first and self.is_record(first)

    def find_records(self, value: Any) -> list[KeyedRecord] | None:
        """Return None if `value` is itself a record, or holds none."""
        if not isinstance(value, dict):
            return None
        if records := self._transpose(value):
            return [("", record) for record in records]
        if self.is_record(value):
            return None
        object_lists = [
            child for child in value.values() if isinstance(child, list) and child and isinstance(child[0], dict)
        ]
        found = list(self._search(value, _MAX_WRAPPER_DEPTH))
        if not found and len(object_lists) == 1:  # its columns have unknown names, which the user can map
            return [("", record) for record in object_lists[0]]
        if len(found) == 1 and any(child is found[0][1] for child in value.values()):
            key, record = found[0]
            if not all(isinstance(child, dict) for child in value.values()):  # an envelope, as from Label Studio
                scalars = {name: child for name, child in value.items() if not isinstance(child, dict | list)}
                return [("", scalars | record)]
            return [(key, record)]
        return found or None

    def _search(self, value: dict[str, Any], depth: int) -> Iterator[KeyedRecord]:
        for key, child in value.items():
            if self.is_record(child):
                yield key, child
            elif isinstance(child, dict) and depth:
                yield from self._search(child, depth - 1)
            elif isinstance(child, list) and any(map(self.is_record, child[:10])):
                yield from (("", record) for record in child)

    def _transpose(self, value: dict[str, Any]) -> list[dict[str, Any]]:
        """Handle the `columns` and `split` layouts of pandas, and an object of equally long lists."""
        names, rows = value.get("columns"), value.get("data")
        if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        column_type = type(next(iter(value.values()), None))
        if column_type not in (dict, list) or any(type(column) is not column_type for column in value.values()):
            return []
        columns = [column if column_type is dict else dict(enumerate(column)) for column in value.values()]
        content = next((column for key, column in zip(value, columns, strict=True) if self._is_record_key(key)), {})
        is_table = (column_type is dict or len(columns) > 1) and all(
            column.keys() == content.keys() for column in columns
        )
        if not is_table or any(isinstance(cell, dict | list) for cell in content.values()):
            return []
        return [{name: column[index] for name, column in zip(value, columns, strict=True)} for index in content]
