"""Bulk reads of integers and blobs from SQLite or PostgreSQL, without the driver's per-row overhead."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Aggregate, QuerySet, TextField, Value
from numpy.typing import NDArray

type IntArray = NDArray[np.int64]

_COPY_HEADER_BYTES = 19
_COPY_TRAILER_BYTES = 2
_ROW_HEADER_BYTES = 2
_FIELD_LENGTH = struct.Struct("!i")


class _PackedIntegers(Aggregate):
    """Concatenates the integers of many rows into one value, which is ten times faster to fetch than the rows."""

    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        template = "string_agg(int8send(%(expressions)s), '')"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") || int8send(")

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="group_concat(%(expressions)s)", arg_joiner=" || ',' || ")


def fetch_int_column(queryset: QuerySet[Any], column: Any) -> IntArray:
    """Fetch the integer column or expression `column`, in no particular order."""
    return fetch_grouped_int_columns(queryset, Value(""), column).get("", np.zeros(0, np.int64))


def fetch_grouped_int_columns(queryset: QuerySet[Any], group_by: Any, *columns: Any) -> dict[str, IntArray]:
    """Fetch the integer `columns`, flattened row by row, for each value of the text `group_by`. None may be null."""
    grouped = queryset.order_by().values_list(group_by).annotate(packed=_PackedIntegers(*columns))
    if connection.vendor == "sqlite":
        return {value: np.fromstring(packed or "", np.int64, sep=",") for value, packed in grouped}
    return {
        value.decode(): np.frombuffer(packed, ">i8").astype(np.int64) for value, packed in _fetch_binary_pairs(grouped)
    }


def fetch_blobs(queryset: QuerySet[Any], key_column: str, blob_column: str) -> Iterator[tuple[int, bytes]]:
    """Fetch pairs of the integer `key_column` and the binary `blob_column`."""
    pairs = queryset.values_list(key_column, blob_column)
    if connection.vendor == "sqlite":
        return iter(pairs)
    return ((int.from_bytes(key, signed=True), value) for key, value in _fetch_binary_pairs(pairs))


def _fetch_binary_pairs(queryset: QuerySet[Any, Any]) -> Iterator[tuple[bytes, bytes]]:
    """Fetch two columns with a binary COPY; a null becomes b"". psycopg2 would fetch hex, four times slower."""
    try:
        statement, parameters = queryset.query.sql_with_params()
    except EmptyResultSet:
        return
    buffer = io.BytesIO()
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.copy_expert(cursor.mogrify(f"COPY ({statement}) TO STDOUT BINARY", parameters), buffer)
    data = buffer.getvalue()
    end = _COPY_HEADER_BYTES
    while end < len(data) - _COPY_TRAILER_BYTES:
        first_start = end + _ROW_HEADER_BYTES + _FIELD_LENGTH.size
        first_end = first_start + max(_FIELD_LENGTH.unpack_from(data, first_start - _FIELD_LENGTH.size)[0], 0)
        second_start = first_end + _FIELD_LENGTH.size
        end = second_start + max(_FIELD_LENGTH.unpack_from(data, first_end)[0], 0)
        yield data[first_start:first_end], data[second_start:end]
