"""Starts Django, and migrates the database to this version."""

import atexit
import gc
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from duologue.errors import BadInput

if TYPE_CHECKING:
    from django.db.migrations.loader import MigrationLoader

DEFAULT_PROJECT = "default"
UPGRADE_COPY_LIFETIME = timedelta(days=14)


def start_django() -> None:
    import django
    from django.apps import apps
    from django.db import connections

    if apps.ready:
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "duologue.site.settings"
    # By default the collector runs every 700 new objects, and bulk work makes millions.
    gc.set_threshold(20_000)
    # Imports leave little garbage, and traversing their objects, also at exit, takes a third of a short command.
    gc.disable()
    try:
        django.setup()
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(connections.close_all)  # frozen, so not closed by the collector; SQLite checkpoints on close


def open_database() -> None:
    """Migrate a new database. An outdated SQLite one is backed up and migrated; PostgreSQL requires `migrate`."""
    start_django()
    with catch_database_errors(), lock_migrations():
        _migrate_if_needed()


def lock_migrations() -> AbstractContextManager[object]:
    from django.conf import settings
    from filelock import FileLock

    return FileLock(settings.HOME / "migrate.lock")


def delete_upgrade_copies(min_age: timedelta = UPGRADE_COPY_LIFETIME) -> None:
    """Delete the copies of the SQLite database that upgrades made at least `min_age` ago."""
    from django.conf import settings

    from duologue.files.storage import delete_old_files

    delete_old_files(settings.HOME.glob("before-upgrade-*.sqlite3*"), min_age.total_seconds())


@contextmanager
def catch_database_errors() -> Iterator[None]:
    from django.db import DatabaseError

    try:
        yield
    except DatabaseError as error:
        raise BadInput(f"The database cannot be opened: {str(error).strip().splitlines()[0]}") from error


def reject_newer_schema(loader: MigrationLoader) -> None:
    if any(key not in loader.disk_migrations and key[0] in loader.migrated_apps for key in loader.applied_migrations):
        raise BadInput("This database was written by a newer Duologue; upgrade this one.")


def create_initial_schema(targets: list[tuple[str, str]]) -> None:
    """Create the tables as of the migrations `targets`, unless the database has an applied migration.

    Replaying the migrations takes ten times as long. Their RunPython and RunSQL steps, which are skipped here, may
    therefore only change existing rows.
    """
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    if executor.loader.applied_migrations:
        return
    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:  # one transaction, so a killed process leaves no partial schema
        for model in executor.loader.project_state(targets).apps.get_models():
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        for migration, _is_backwards in executor.migration_plan(targets):
            executor.record_migration(migration.app_label, migration.name)


def _migrate_if_needed() -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    from duologue.accounts.models import Project

    executor = MigrationExecutor(connection)
    loader = executor.loader
    reject_newer_schema(loader)
    if executor.migration_plan(loader.graph.leaf_nodes()):
        if loader.applied_migrations and connection.vendor != "sqlite":
            raise BadInput("The database is from an earlier version: back it up, then run `duologue migrate`.")
        if loader.applied_migrations:
            backup_path = settings.HOME / f"before-upgrade-{datetime.now():%Y%m%d-%H%M%S}.sqlite3"
            with closing(sqlite3.connect(backup_path)) as target:
                connection.connection.backup(target)
            print(f"Upgrading the database; its copy is {backup_path}", file=sys.stderr)
        create_initial_schema(loader.graph.leaf_nodes())
        call_command("migrate", verbosity=0, skip_checks=True)
    if not Project.objects.exists():
        Project.objects.get_or_create(name=DEFAULT_PROJECT)
