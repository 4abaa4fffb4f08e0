"""Concurrent commands, killed commands and a full disk lose nothing, and leave nothing behind."""

import io
import os
import shutil
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection

from annotation.live.committer import committer
from corpus.dialogues import importing
from corpus.models import PendingRelease
from corpus.releases import building
from corpus.releases.options import ReleaseOptions
from duologue.accounts.models import Project
from duologue.errors import BadInput
from duologue.files.storage import delete_partial_files, list_storage_keys, store_file
from duologue.process_locks import hold_process_lock
from duologue.site.cli.common import open_import_project
from duologue.site.removal import remove_person
from duologue.site.startup import delete_upgrade_copies
from duologue.tracker import Tracker
from tests.support.data import MARATHON, ROOT, build_dialogue_record, encode_json_lines
from tests.support.projects import add_articles, add_dialogues, get_user_access
from tests.support.servers import Installation, create_temporary_database

RECORDS = [build_dialogue_record(number) for number in range(6)]


def list_release_keys():
    return {key for key in list_storage_keys() if key.startswith("releases/")}


def create_release(project, output_directory, tracker=None):
    return building.create_release(
        project=project, options=ReleaseOptions(), tracker=tracker or Tracker(), output_directory=output_directory
    )


@pytest.mark.slow
def test_of_two_restores_one_succeeds_with_all_files_even_after_a_killed_one(tmp_path):
    backup = next((ROOT / "tests/formats/0.1.0").glob("backup*.zip"))
    with zipfile.ZipFile(backup) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name.startswith("files/")}
    partial_path = tmp_path / f"{next(iter(files))}.partial"
    partial_path.parent.mkdir(parents=True)
    partial_path.write_bytes(b"what a killed restore had copied" * 10_000)
    with (
        create_temporary_database(os.environ.get("DATABASE_URL")) as url,
        Installation(tmp_path, DATABASE_URL=url) as installation,
    ):
        processes = [installation.start("restore", backup) for _ in range(2)]
        assert sorted(process.wait() for process in processes) == [0, 2]
    stored = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.glob("files/*/*")}
    assert stored == files


def test_a_process_lock_excludes_another_holder_until_it_is_released(db):
    with (
        hold_process_lock("name"),
        hold_process_lock("other", busy_message="busy"),
        pytest.raises(BadInput, match="busy"),
        hold_process_lock("name", busy_message="busy"),
    ):
        pass
    with hold_process_lock("name", busy_message="busy"):
        pass


def test_a_release_that_loses_its_output_directory_publishes_nothing(project, tmp_path):
    add_dialogues(project, RECORDS)
    output_directory = tmp_path / "out"
    keys = list_release_keys()

    class CompetingTracker(Tracker):
        def report(self, stage, done=0, total=0):
            if stage == "Storing":
                with pytest.raises(BadInput, match="Another release"):
                    create_release(project, output_directory)
                (output_directory / "of another project").mkdir(parents=True)

    with pytest.raises(OSError, match="not empty"):
        create_release(project, output_directory, CompetingTracker())
    assert not project.releases.exists() and list_release_keys() <= keys
    assert list(tmp_path.iterdir()) == [output_directory]


def test_the_next_release_removes_the_files_of_a_killed_one(project, tmp_path):
    add_dialogues(project, RECORDS)
    keys = list_release_keys()
    PendingRelease.objects.create(project=project, key=store_file("releases", io.BytesIO(b"never published")))
    stale_directory = tmp_path / ".duologue-scratch-killed"
    (stale_directory / "files").mkdir(parents=True)
    (stale_directory / "lock").touch()
    release = create_release(project, tmp_path / "out")
    assert list_release_keys() == {*keys, release.key} and not PendingRelease.objects.exists()
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_only_old_partial_files_are_deleted():
    paths = [settings.MEDIA_ROOT / "uploads" / name for name in ("old.partial", "new.partial")]
    paths[0].parent.mkdir(exist_ok=True)
    for path in paths:
        path.touch()
    os.utime(paths[0], (0, 0))
    delete_partial_files()
    assert [path.exists() for path in paths] == [False, True]
    default_storage.delete("uploads/new.partial")


def test_a_failed_import_does_not_delete_the_project_of_another(transactional_db):
    has_failed = threading.Event()

    def import_after_the_failure():
        try:
            with open_import_project("new") as project:
                assert has_failed.wait(30)
                add_articles(project, [MARATHON])
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(BadInput), open_import_project("new"):
            other_import = executor.submit(import_after_the_failure)
            time.sleep(0.3)
            raise BadInput("unreadable")
        has_failed.set()
        other_import.result()
    assert Project.objects.get(name="new").articles.count() == 1


@contextmanager
def simulate_full_database():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("VACUUM")  # or free pages would be reused
            fill, free = "PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000000"
        else:
            fill = """CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER fail BEFORE INSERT ON corpus_revision EXECUTE FUNCTION fail()"""
            free = "DROP FUNCTION fail CASCADE"
        cursor.execute(fill)
        try:
            yield
        finally:
            cursor.execute(free)


def test_an_import_on_a_full_disk_reports_what_it_stored_and_can_be_continued(transactional_db, cast, monkeypatch):
    monkeypatch.setattr(importing, "IMPORT_BATCH_SIZE", 2)
    with ExitStack() as stack:

        def fill_disk_after_first_batch(tracker, stage, done=0, total=0):
            if (stage, done) == ("Storing", 2):
                stack.enter_context(simulate_full_database())

        with (
            monkeypatch.context() as patch,
            pytest.raises(BadInput, match=r"disk is full.* 2 articles and 2 dialogues"),
        ):
            patch.setattr(Tracker, "report", fill_disk_after_first_batch)
            add_dialogues(cast.project, [*RECORDS[:2], build_dialogue_record(9, texts=["长" * 50_000]), *RECORDS[2:]])
    assert add_dialogues(cast.project, RECORDS)["dialogues"] == 4


def test_bulk_work_leaves_space_for_rooms_and_health_reports_a_full_disk(project, cli, client, monkeypatch):
    usage = shutil.disk_usage(settings.HOME)
    monkeypatch.setattr(committer, "_failed_at", time.monotonic())
    assert client.get("/healthz").status_code == 503
    monkeypatch.undo()
    if connection.vendor == "sqlite":
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(total=10**10, free=50_000_000))
        (cli.directory / "a.jsonl").write_bytes(encode_json_lines([MARATHON]))
        assert "disk is full, so nothing was imported" in cli.run("articles", "import", "a.jsonl").stderr
        assert client.get("/healthz").status_code == 200
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=0))
        assert client.get("/healthz").text == "The database's disk is full.\n"


def test_upgrade_copies_are_deleted_when_old_or_when_a_person_is_removed(cast, django_capture_on_commit_callbacks):
    paths = [settings.HOME / f"before-upgrade-{name}.sqlite3" for name in ("old", "new")]
    for path in paths:
        path.touch()
    os.utime(paths[0], (time.time() - timedelta(days=15).total_seconds(),) * 2)
    delete_upgrade_copies()
    assert [path.exists() for path in paths] == [False, True]
    with django_capture_on_commit_callbacks(execute=True):
        remove_person(access=get_user_access(cast.project, cast.admin), person=cast.first, withdraw=False)
    assert not paths[1].exists()
