"""What each released version stored, made from the model-written sample by freeze.py. These files never change."""

import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from modeling.engine.data import open_release
from modeling.engine.models import build_model
from modeling.engine.settings import Settings
from modeling.engine.work import Work
from tests.support.data import MARATHON, MARATHON_TALK
from tests.support.projects import PASSWORD
from tests.support.releases import rows_of, run
from tests.support.servers import Installation

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/home.zip"))


def check_that_all_opens(installation):
    assert MARATHON["text"] in [
        article["text"] for article in installation.json("articles", "list", "--project", "main")
    ]
    server = installation.serve("--no-workers")
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, follow_redirects=True) as client:
        token = client.get("/sign-in/").cookies["duologue_csrf"]
        client.post("/sign-in/", data={"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token})
        for page, shown in [
            ("dialogues/1/", MARATHON_TALK[0]),
            ("dialogues/2/", "第二句重写"),
            ("report/?release=1", "Table 3"),
            ("leaderboard/", "GRU with doc"),
            ("studies/1/", "Quality of replies"),
        ]:
            assert shown in client.get(f"/p/2/{page}").text, page
        for name, page in (("release", "releases/1/download/"), ("old", "runs/1/download/")):
            zipfile.ZipFile(io.BytesIO(client.get(f"/p/2/{page}").content)).extractall(installation.home / name)
    installation.json("benchmark", "run", "release", "--model", "random", "--no-bertscore", "--out", "new")
    assert installation.json("benchmark", "compare", "old", "new")["f1"]["difference"] == 0
    assert installation.json("corpus", "import", "release", "--project", "again")["dialogues"] == 6


def test_origins_withdrawals_credits_and_study_entries_are_migrated(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "07974a7/home.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "duologue.sqlite3", autocommit=True)) as database:

        def query(statement):
            return database.execute(statement).fetchall()

        states, credits = (
            query("SELECT id, state FROM corpus_dialogue"),
            query("SELECT id, amount FROM annotation_credit"),
        )
        assert {state for _id, state in states} == {"pending", "returned", "accepted"} and credits
        query("UPDATE corpus_dialogue SET state = 'withdrawn', accepted_on = NULL")  # as 0.1.0 withdraws
        assert Installation(tmp_path, DATABASE_URL="", REDIS_URL="").run("migrate").returncode == 0
        assert sorted(
            query("SELECT id, state_before_withdrawal FROM corpus_dialogue WHERE withdrawal = 'article'")
        ) == sorted(states)
        assert dict(query("SELECT origin, count(*) FROM corpus_dialogue GROUP BY 1")) == {
            "room": 2,
            "corpus": 6,
            "delivery": 3,
        }
        assert query("SELECT DISTINCT reason FROM corpus_article WHERE status = 'imported'") == [("withdrawn",)]
        assert sorted(query("SELECT id, quantity FROM annotation_credit WHERE rate IS NULL")) == sorted(credits)
        entries = query(
            "SELECT e.origin, d.name FROM modeling_entry e LEFT JOIN corpus_dialogue d ON d.id = e.dialogue_id"
        )
        assert entries and all(pair_id.startswith(f"{name}#") for pair_id, name in entries)


@pytest.mark.parametrize("model", ["gru", "transformer"])
@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("*/runs.zip")), ids=lambda path: path.parent.name)
def test_its_weights_give_the_same_replies_and_its_checkpoint_resumes(archive, model, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    release, expected_replies = open_release(tmp_path / "release"), [row["reply"] for row in rows_of(tmp_path / model)]
    work = Work(release, Settings(model, with_doc=True, preset="tiny"), tmp_path / model)
    assert build_model(work)(work.prepared(release.pairs("test"))) == expected_replies

    resumed = run(tmp_path / "release", out := tmp_path / f"{model}-interrupted", model, with_doc=True)
    expected = json.loads((tmp_path / model / "run.json").read_bytes())
    assert "Resuming after step 30." in (out / "log.txt").read_text()
    assert resumed["training"]["curve"]["train"][:30] == expected["training"]["curve"]["train"][:30]
    assert resumed["training"]["best_loss"] == pytest.approx(expected["training"]["best_loss"], abs=0.02)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_its_database_release_and_run_open(folder, tmp_path):
    shutil.unpack_archive(folder / "home.zip", tmp_path)
    with Installation(tmp_path, DATABASE_URL="", REDIS_URL="") as installation:
        check_that_all_opens(installation)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.slow
def test_its_backup_is_restored(folder, fresh):
    fresh.json("restore", folder / "backup.zip")
    check_that_all_opens(fresh)
