"""Converts table rows to and from JSON Lines, without the cost of model instances."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import batched
from typing import Any

import orjson
from django.apps.registry import Apps
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor

from duologue.database import insert_rows
from duologue.site.startup import reject_newer_schema

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"

_BACKUP_APPS = ("accounts", "jobs", "corpus", "annotation", "modeling")  # sessions and sign-in attempts are excluded
_DERIVED_TABLES = ("jobs_worker", "corpus_segment", "corpus_posting", "corpus_pendingrelease")
_BATCH_SIZE = 2000


def get_backup_models(apps: Apps) -> dict[str, type[models.Model]]:
    return {
        model._meta.db_table: model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_label in _BACKUP_APPS and model._meta.db_table not in _DERIVED_TABLES
    }


def load_applied_schema() -> Apps:
    """Return the historical models of the applied migrations. Before an upgrade, they differ from this version's."""
    loader = MigrationExecutor(connection).loader
    reject_newer_schema(loader)
    return loader.project_state([key for key in loader.applied_migrations if key in loader.graph.nodes]).apps


def get_column_names(model: type[models.Model]) -> list[str]:
    return [str(field.column) for field in model._meta.concrete_fields]


def dump_rows(model: type[models.Model]) -> Iterator[list[bytes]]:
    """Yield batches of lines, one JSON array per row. Both databases return JSON columns as text, which is kept."""
    quote = connection.ops.quote_name
    options = orjson.OPT_NAIVE_UTC | orjson.OPT_APPEND_NEWLINE
    with connection.chunked_cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(map(quote, get_column_names(model)))} FROM {quote(model._meta.db_table)} ORDER BY 1"
        )
        while rows := cursor.fetchmany(_BATCH_SIZE):
            yield [orjson.dumps(row, _encode_value, options) for row in rows]


def _encode_value(value: Decimal | bytes | memoryview) -> float | str:
    return float(value) if isinstance(value, Decimal) else b64encode(value).decode()  # SQLite returns floats too


def load_rows(model: type[models.Model], columns: list[str], lines: Iterable[bytes]) -> Iterator[int]:
    """Insert `lines` into the table of `model`, yielding the row count of each inserted batch."""
    adapt_datetime = connection.ops.adapt_datetimefield_value
    decoders_by_type: dict[str, Callable[[str], Any]] = {
        "BinaryField": b64decode,
        "DateTimeField": lambda text: adapt_datetime(datetime.fromisoformat(text)),
    }
    column_types = {field.column: field.get_internal_type() for field in model._meta.concrete_fields}
    decoders = [
        (index, decoders_by_type[column_types[column]])
        for index, column in enumerate(columns)
        if column_types[column] in decoders_by_type
    ]
    for rows in batched(map(orjson.loads, lines), _BATCH_SIZE):
        for index, decode in decoders:
            for row in rows:
                row[index] = None if row[index] is None else decode(row[index])
        insert_rows(model, tuple(columns), rows)
        yield len(rows)
