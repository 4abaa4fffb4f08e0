"""Writes a backup while the site is in use."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import orjson
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from duologue.errors import BadInput
from duologue.files.storage import create_scratch_directory, list_storage_keys, open_stored_stream
from duologue.site.backup.tables import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    dump_rows,
    get_backup_models,
    get_column_names,
    load_applied_schema,
)
from duologue.tracker import Tracker

_FILE_COLUMNS = [("corpus_release", "key"), ("modeling_run", "key"), ("modeling_run", "replies_key")]


def save_backup(path: Path, tracker: Tracker) -> dict[str, int]:
    if path.exists():
        raise BadInput(f"{path} already exists. Choose another file name.")
    if not path.parent.is_dir():
        raise BadInput(f"The directory {path.parent} does not exist.")
    if not get_backup_models(load_applied_schema()):
        raise BadInput("There is nothing to back up: this database is new. Check DUOLOGUE_HOME or DATABASE_URL.")
    with create_scratch_directory(path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, "backup")
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                with _read_snapshot():
                    migrations = sorted(MigrationRecorder(connection).applied_migrations())
                    tables = _write_tables(archive, tracker)
                    referenced_keys = _get_referenced_file_keys()
                # Copy files after rows: a file is stored before any row references it, so all referenced files exist.
                written_keys = _write_files(archive, tracker)
                if missing_keys := referenced_keys - written_keys:
                    raise BadInput(
                        f"The storage lacks {len(missing_keys):,} of the files that runs and releases need. "
                        "Set DUOLOGUE_HOME or DUOLOGUE_STORAGE_URL to the values that the server uses."
                    )
                metadata = {"format_version": FORMAT_VERSION, "version": version("duologue"), "made_at": timezone.now()}
                archive.writestr(MANIFEST_NAME, orjson.dumps(metadata | {"migrations": migrations, "tables": tables}))
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    return {
        "rows": sum(table["rows"] for table in tables.values()),
        "files": len(written_keys),
        "bytes": path.stat().st_size,
    }


@contextmanager
def _read_snapshot() -> Iterator[None]:
    """Read from one snapshot without blocking writers. On SQLite, `transaction.atomic` would take the write lock."""
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _write_tables(archive: ZipFile, tracker: Tracker) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    models_by_table = get_backup_models(load_applied_schema())
    models_by_table.pop("accounts_signinlink", None)  # a restore would make used sign-in links valid again
    for name, model in models_by_table.items():
        tracker.report("Copying tables", len(tables), len(models_by_table))
        with archive.open(f"tables/{name}.jsonl", "w", force_zip64=True) as file:
            row_count = 0
            for lines in dump_rows(model):
                file.write(b"".join(lines))
                row_count += len(lines)
        tables[name] = {"columns": get_column_names(model), "rows": row_count}
    return tables


def _get_referenced_file_keys() -> set[str]:
    models_by_table = get_backup_models(load_applied_schema())
    key_lists = (
        models_by_table[table]._base_manager.values_list(column, flat=True)
        for table, column in _FILE_COLUMNS
        if table in models_by_table
    )
    return {key for keys in key_lists for key in keys if key}


def _write_files(archive: ZipFile, tracker: Tracker) -> set[str]:
    keys = list_storage_keys()
    written_keys: set[str] = set()
    for key in keys:
        tracker.report("Copying files", len(written_keys), len(keys))
        # An outdated checkpoint or upload may be deleted concurrently. The other files are already compressed.
        with (
            suppress(FileNotFoundError),
            closing(open_stored_stream(key)) as source,
            archive.open(ZipInfo(f"files/{key}"), "w", force_zip64=True) as target,
        ):
            shutil.copyfileobj(source, target, 1 << 20)
            written_keys.add(key)
    return written_keys
