"""Restores a backup into an empty installation. It may come from an earlier version or another database vendor."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import orjson
from django.apps.registry import Apps
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from duologue.errors import BadInput
from duologue.files.storage import STORAGE_KEY_PATTERN, store_file_at_key
from duologue.files.zip_errors import ZIP_ERRORS
from duologue.process_locks import hold_process_lock
from duologue.site.backup.tables import FORMAT_VERSION, MANIFEST_NAME, get_backup_models, load_applied_schema, load_rows
from duologue.site.startup import DEFAULT_PROJECT, create_initial_schema, lock_migrations
from duologue.tracker import Tracker

# Tables that a new installation populates: the project `default`, its settings, and the first admin's sign-in link.
_INITIAL_DATA_TABLES = {"accounts_project", "accounts_signinlink", "corpus_articlesettings", "annotation_roomsettings"}
_CORRUPTION_ERRORS: tuple[type[Exception], ...] = (KeyError, orjson.JSONDecodeError, *ZIP_ERRORS)


def restore_backup(path: Path, tracker: Tracker, *, keep_tokens: bool) -> dict[str, int]:
    """Restore the backup at `path` atomically. A killed restore leaves only whole files, which the next one keeps.

    Without `keep_tokens`, its API tokens are revoked, since any of them may have been revoked after the backup.
    """
    with (
        hold_process_lock("restore", busy_message="Another restore into this installation is running."),
        lock_migrations(),
    ):
        return _restore_locked(path, tracker, keep_tokens=keep_tokens)


def _restore_locked(path: Path, tracker: Tracker, *, keep_tokens: bool) -> dict[str, int]:
    try:
        with ZipFile(path) as archive:
            manifest = orjson.loads(archive.read(MANIFEST_NAME))
            _check_database_empty(load_applied_schema())
            apps = _migrate_to_backup_schema(manifest, path)
            # Foreign keys are checked once, at the end: while any is violated, SQLite scans tables for each new row.
            with (
                _restore_files(archive, tracker) as file_count,
                connection.constraint_checks_disabled(),
                transaction.atomic(),
            ):
                _check_database_empty(apps)
                row_count = _load_tables(archive, manifest["tables"], apps, tracker)
                tokens = apps.get_model("accounts", "ApiToken").objects
                revoked_count = 0 if keep_tokens else tokens.all().delete()[0]
                connection.check_constraints()
    except _CORRUPTION_ERRORS as error:
        raise BadInput(f"{path} is corrupt or is not a Duologue backup.") from error
    except (DatabaseError, ValueError) as error:
        raise BadInput(f"Cannot load {path} into the database: {str(error).strip().splitlines()[0]}") from error
    call_command("migrate", verbosity=0, skip_checks=True)
    return {"rows": row_count, "files": file_count, "revoked_tokens": revoked_count}


def _check_database_empty(apps: Apps) -> None:
    querysets = {table: model._base_manager.all() for table, model in get_backup_models(apps).items()}
    projects = querysets.get("accounts_project")
    has_projects = projects is not None and projects.exclude(name=DEFAULT_PROJECT).exists()
    if has_projects or any(rows.exists() for table, rows in querysets.items() if table not in _INITIAL_DATA_TABLES):
        raise BadInput(
            "This installation is not empty, and a restore never overwrites data. Use a new DUOLOGUE_HOME or database."
        )


def _migrate_to_backup_schema(manifest: dict[str, Any], path: Path) -> Apps:
    """Migrate the database to the migrations listed in `manifest`, and return the historical models."""
    loader = MigrationExecutor(connection).loader
    backup_migrations = [(app, name) for app, name in manifest["migrations"] if app in loader.migrated_apps]
    if manifest["format_version"] > FORMAT_VERSION or not set(backup_migrations) <= loader.disk_migrations.keys():
        raise BadInput(f"{path} was made by a newer Duologue; upgrade this one.")
    leaves = list(dict(backup_migrations).items())  # an app's migrations are numbered, and listed in order
    applied_leaves = [leaf for leaf in leaves if leaf in loader.applied_migrations]
    create_initial_schema(leaves)
    for targets in (applied_leaves, leaves):  # migrate backwards first, then forwards
        MigrationExecutor(connection).migrate(targets)
    return loader.project_state(leaves).apps


@contextmanager
def _restore_files(archive: ZipFile, tracker: Tracker) -> Iterator[int]:
    """Copy the files in `archive` to storage and yield their count. Delete the copies if the block raises."""
    sizes_by_key = {
        entry.filename.removeprefix("files/"): entry.file_size
        for entry in archive.infolist()
        if entry.filename.startswith("files/")
    }
    if not all(map(STORAGE_KEY_PATTERN.fullmatch, sizes_by_key)):
        raise BadZipFile
    written_keys: list[str] = []
    try:
        for done_count, (key, size) in enumerate(sizes_by_key.items()):
            tracker.report("Copying files", done_count, len(sizes_by_key))
            if not default_storage.exists(key):  # a move to PostgreSQL can reuse the same storage
                with archive.open(f"files/{key}") as content:
                    written_keys.append(store_file_at_key(key, File(content)))
            elif default_storage.size(key) != size:
                raise BadInput(f"Storage key {key} exists with a different size, and a restore never overwrites data.")
        yield len(sizes_by_key)
    except BaseException:
        for key in written_keys:
            default_storage.delete(key)
        raise


def _load_tables(archive: ZipFile, tables: dict[str, Any], apps: Apps, tracker: Tracker) -> int:
    models_by_table = get_backup_models(apps)
    total_rows = sum(table["rows"] for table in tables.values())
    loaded_rows = 0
    with connection.cursor() as cursor:
        for name in _INITIAL_DATA_TABLES & models_by_table.keys():
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(name)}")
        for name, table in tables.items():
            with archive.open(f"tables/{name}.jsonl") as lines:
                for batch_size in load_rows(models_by_table[name], table["columns"], lines):
                    loaded_rows += batch_size
                    tracker.report("Copying tables", loaded_rows, total_rows)
            row_count = models_by_table[name]._base_manager.count()
            if row_count != table["rows"]:
                raise ValueError(f"table {name} has {row_count} rows, but the manifest lists {table['rows']}")
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models_by_table.values())):
            cursor.execute(statement)
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")  # without statistics, foreign key checks scan whole tables
    return total_rows
