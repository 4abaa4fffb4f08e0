import json
import os
import sqlite3
import threading
import zipfile
from contextlib import closing

import pytest
from django.db import connection, transaction

from duologue.accounts.credentials import issue_link
from duologue.accounts.models import Project
from duologue.files.storage import list_storage_keys
from tests.corpus.test_topics import RETURNS, apply_settings
from tests.support.data import MARATHON, encode_json_lines
from tests.support.documents import build_manual, build_markdown
from tests.support.projects import import_files
from tests.support.servers import Installation, create_temporary_database
from tests.support.site import populate_project


def read_backup(backup):
    """Return tables as parsed values, since PostgreSQL formats JSON differently, and files as bytes."""

    def parse_cell(cell):
        try:
            return json.loads(cell) if cell[:1] in "[{" else cell
        except TypeError, ValueError:
            return cell

    with zipfile.ZipFile(backup) as archive:
        names = set(archive.namelist()) - {"manifest.json"}
        return {
            name: [list(map(parse_cell, json.loads(line))) for line in archive.read(name).splitlines()]
            if name.startswith("tables/")
            else archive.read(name)
            for name in names
        }


def write_modified_backup(backup, path, transform):
    with zipfile.ZipFile(backup) as source, zipfile.ZipFile(path, "w") as target:
        for name, content in transform({name: source.read(name) for name in source.namelist()}).items():
            target.writestr(name, content)
    return path


@pytest.mark.slow
def test_backup_round_trips_through_sqlite_and_the_configured_database(live, cast, tmp_path):
    seeded = populate_project(cast)
    apply_settings(cast.elsewhere, topics=[RETURNS])
    import_files(cast.elsewhere, {"a.md": build_markdown(build_manual())}, topic="returns")
    issue_link(user=cast.first)
    without_storage = Installation(tmp_path / "elsewhere", DATABASE_URL=live.environment["DATABASE_URL"])
    assert "The storage lacks 7 of the files" in without_storage.run("backup", "partial.zip").stderr
    assert not list(without_storage.home.glob("*.zip"))
    first_backup = tmp_path / "first.zip"
    live.json("backup", first_backup)
    assert first_backup.stat().st_mode & 0o077 == 0 and f"files/{seeded.release.key}" in read_backup(first_backup)
    assert "tables/accounts_signinlink.jsonl" not in read_backup(first_backup)
    laptop = Installation(tmp_path / "laptop", DATABASE_URL="")
    assert laptop.json("restore", first_backup, "--keep-tokens")["files"] == len(list_storage_keys())
    passages = laptop.json("articles", "list", "--project", "elsewhere")
    assert [(row["topic"], bool(row["document_id"])) for row in passages] == 3 * [("returns", True)]
    second_backup = tmp_path / "second.zip"
    laptop.json("backup", second_backup)
    with create_temporary_database(os.environ.get("DATABASE_URL")) as url:
        server = Installation(tmp_path / "server", DATABASE_URL=url)
        assert server.json("articles", "list") == []  # a new installation that has been started is still empty
        assert server.json("restore", second_backup)["revoked_tokens"] == 1
        third_backup = tmp_path / "third.zip"
        server.json("backup", third_backup)
        assert read_backup(first_backup) == read_backup(second_backup)
        assert read_backup(third_backup) == read_backup(second_backup) | {"tables/accounts_apitoken.jsonl": []}
        # Id sequences continue after the restored rows.
        assert server.json("release", "create", "--project", "main", "--out", "next")["number"] == 2

        repeated_restore = server.run("restore", first_backup)
        overwriting_backup = server.run("backup", first_backup)
        assert (repeated_restore.returncode, overwriting_backup.returncode) == (2, 2)
        assert "never overwrites" in repeated_restore.stderr


def test_backup_reads_one_snapshot_and_does_not_block_writers(live, tmp_path):
    stop_event = threading.Event()

    def write_in_two_tables():
        number = 0
        while not stop_event.is_set():
            number += 1
            with transaction.atomic():
                project = Project.objects.create(name=f"p{number}")
                project.uploads.create(files=[])
        connection.close()

    writer = threading.Thread(target=write_in_two_tables)
    writer.start()
    try:
        live.json("backup", tmp_path / "busy.zip")
    finally:
        stop_event.set()
        writer.join()
    tables = read_backup(tmp_path / "busy.zip")
    assert (
        0
        < len(tables["tables/accounts_project.jsonl"])
        == len(tables["tables/corpus_upload.jsonl"])
        < Project.objects.count()
    )


@pytest.mark.slow
def test_corrupt_or_newer_backup_is_rejected_and_rolled_back(fresh, tmp_path):
    source = Installation(tmp_path / "source", DATABASE_URL="")
    assert "nothing to back up" in source.run("backup", "new.zip").stderr
    (source.home / "a.jsonl").write_bytes(encode_json_lines([MARATHON]))
    source.json("articles", "import", "a.jsonl")
    valid_backup = tmp_path / "valid.zip"
    source.json("backup", valid_backup)
    (tmp_path / "truncated.zip").write_bytes(valid_backup.read_bytes()[:-200])
    extra_file = {f"files/uploads/{'0' * 32}": b"kept?"}
    manifest = json.loads(zipfile.ZipFile(valid_backup).read("manifest.json"))
    newer_manifest = json.dumps(manifest | {"migrations": [*manifest["migrations"], ["corpus", "9999_later"]]})
    projects_member = "tables/accounts_project.jsonl"
    for path, expected_error in [
        (tmp_path / "truncated.zip", "is corrupt"),
        (
            write_modified_backup(
                valid_backup, tmp_path / "a.zip", lambda members: members | {"files/../escaped": b""}
            ),
            "is corrupt",
        ),
        (
            write_modified_backup(
                valid_backup,
                tmp_path / "b.zip",
                lambda members: members | extra_file | {"tables/corpus_article.jsonl": b""},
            ),
            "table corpus_article has 0 rows, but the manifest lists 1",
        ),
        (
            write_modified_backup(
                valid_backup, tmp_path / "c.zip", lambda members: members | {"manifest.json": newer_manifest}
            ),
            "newer Duologue",
        ),
        (
            write_modified_backup(
                valid_backup,
                tmp_path / "d.zip",
                lambda members: members | {projects_member: members[projects_member].replace(b"[1,", b"[7,")},
            ),
            "foreign key",
        ),
    ]:
        result = fresh.run("restore", path)
        assert result.returncode == 2 and expected_error in result.stderr, result.stderr
    assert not [path for path in (fresh.home / "files").rglob("*") if path.is_file()]
    fresh.json("restore", valid_backup)
    assert len(fresh.json("articles", "list")) == 1


@pytest.mark.slow
def test_a_backup_from_before_a_migration_is_upgraded_by_the_restore(tmp_path):
    old, new = (Installation(tmp_path / name, DATABASE_URL="") for name in ("old", "new"))
    old.json("articles", "list")
    old.run("migrate", "modeling", "zero")
    old.json("backup", tmp_path / "old.zip")
    assert "tables/modeling_run.jsonl" not in read_backup(tmp_path / "old.zip")
    new.json("restore", tmp_path / "old.zip")
    with closing(sqlite3.connect(new.home / "duologue.sqlite3")) as database:
        assert database.execute("SELECT count(*) FROM modeling_run").fetchone() == (0,)
