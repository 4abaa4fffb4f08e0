import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

import datasets
import pytest

from corpus.models import DatasetCard
from duologue.accounts.credentials import issue_token
from tests.corpus.test_releases import build_paired_records, create_test_release, read_release_splits, remove_nulls
from tests.support.data import build_dialogue_record
from tests.support.forms import RenderedForm
from tests.support.hub import TOKEN, serve_hub
from tests.support.projects import add_dialogues, create_client
from tests.support.servers import find_free_port
from tests.support.site import run_job_inline


@pytest.fixture
def hub(settings, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with serve_hub() as server:
        settings.HUB_URL = server.url
        yield server


@pytest.fixture
def releases(cast, tmp_path):
    add_dialogues(cast.project, build_paired_records(range(20)))
    english = [
        build_dialogue_record(n, {"text": f"Story {n}. " * (n + 1)}, ["Hello there", f"Hi {n}"]) for n in range(5)
    ]
    add_dialogues(cast.elsewhere, english)
    return {
        "zh": create_test_release(
            cast.project, output_directory=tmp_path / "zh", formats=["chat"], licence="CC BY 4.0"
        ),
        "en": create_test_release(cast.elsewhere, output_directory=tmp_path / "en", licence="Our own terms"),
    }


def load_dataset(directory, *config):
    return datasets.load_dataset(str(directory), *config, cache_dir=str(directory.parent / "cache"))


def check_out(repository, directory):
    for name, content in repository.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def test_datasets_loads_a_release_with_every_format_and_with_empty_splits(cast, tmp_path):
    records = build_paired_records(range(20))
    records[-1]["utterances"][0]["metadata"] = {"note": {"deep": [1, "一"]}}
    add_dialogues(cast.project, records)
    options = {"formats": ["chat", "parquet", "naturalconv"], "metadata_keys": ["note"]}
    splits = read_release_splits(create_test_release(cast.project, output_directory=tmp_path / "all", **options))
    for directory in (tmp_path / "all", tmp_path / "all/parquet"):
        dataset = load_dataset(directory)
        assert [remove_nulls(list(dataset[name])) for name in ("train", "validation", "test")] == [
            splits[split] for split in ("train", "dev", "test")
        ]
    assert load_dataset(tmp_path / "all", "chat")["test"][0]["messages"][-1]["role"] == "assistant"
    add_dialogues(cast.elsewhere, records[:1])
    create_test_release(cast.elsewhere, output_directory=tmp_path / "one", formats=["chat"])
    assert list(load_dataset(tmp_path / "one")) == ["train"]


def test_two_releases_form_one_private_dataset_at_once_or_in_turn(releases, hub, cli, tmp_path):
    (tmp_path / "zh/notes.txt").write_text("not for publication")
    result = cli.json("release", "publish", "zh", "en", "--repo-id", "lab/both")
    assert (result["private"], result["configs"]) == (True, ["zh", "zh-chat", "en"])
    for name in ("zh", "en", "en"):
        cli.json("release", "publish", name, "--repo-id", "lab/turns")
    repository = hub.repositories["lab/both"]
    assert repository.private and hub.repositories["lab/turns"].files == repository.files
    assert "zh/notes.txt" not in repository.files
    directory = check_out(repository, tmp_path / "checkout")
    for name, release in releases.items():
        assert load_dataset(directory, name)["train"].num_rows == release.manifest["splits"]["train"]["dialogues"]
    assert b"license:\n- cc-by-4.0\n- other\n" in repository.files["README.md"]


def test_publishing_again_replaces_a_config_and_keeps_an_edited_card(releases, hub, cli, tmp_path):
    cli.json("release", "publish", "zh", "--repo-id", "data")
    shutil.rmtree(tmp_path / "zh")
    (tmp_path / "en").rename(tmp_path / "zh")
    card = tmp_path / "zh/README.md"
    card.write_text(
        card.read_text().replace("language:\n- ", "language: ") + "\n致谢\n", encoding="utf-8-sig", newline="\r\n"
    )
    assert cli.json("release", "publish", "zh", "--repo-id", "data")["configs"] == ["zh"]
    files = hub.repositories["user/data"].files
    assert b"language:\n- en\n" in files["README.md"]
    assert not any("chat" in name for name in files) and files["README.md"].decode().endswith("致谢\n")
    for checksum, name in map(str.split, files["zh/SHA256SUMS"].decode().splitlines()):
        assert hashlib.sha256(files[f"zh/{name}"]).hexdigest() == checksum


def test_a_release_without_a_card_gets_one(db, hub, cli, tmp_path):
    shutil.unpack_archive(Path(__file__).parent.parent / "formats/0.1.0/home.zip", tmp_path / "home")
    shutil.unpack_archive(next(tmp_path.glob("home/**/releases/*")), tmp_path / "release", "zip")
    cli.json("release", "publish", "release", "--repo-id", "lab/old")
    assert load_dataset(check_out(hub.repositories["lab/old"], tmp_path / "checkout"))["test"].num_rows


def test_nothing_is_uploaded_when_publishing_is_refused(releases, hub, cli, tmp_path, monkeypatch, settings):
    def get_error(*arguments, repo_id="lab/new"):
        completed = cli.run("release", "publish", *arguments, "--repo-id", repo_id)
        assert completed.returncode == 2
        return completed.stderr

    hub.repositories["lab/open"] = SimpleNamespace(private=False, files={}, sha=40 * "0")
    hub.repositories["lab/used"] = SimpleNamespace(private=True, files={"README.md": b"theirs"}, sha=40 * "0")
    assert "is public" in get_error("zh", repo_id="lab/open")
    assert "other files" in get_error("zh", repo_id="lab/used")
    assert "is private" in get_error("zh", "--public", repo_id="lab/used")
    assert "a/b/c" in get_error("zh", repo_id="a/b/c")
    assert "name of its own" in get_error("zh", "zh")
    assert "not a release" in get_error("missing")
    (tmp_path / "en/test.jsonl").write_text("")
    assert "test.jsonl is missing or corrupt" in get_error("zh", "en")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "Invalid username" in get_error("zh")
    assert [repository.files for repository in hub.repositories.values()] == [{}, {"README.md": b"theirs"}]
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert not cli.json("release", "publish", "zh", "--repo-id", "lab/open", "--public")["private"]
    settings.HUB_URL = f"http://127.0.0.1:{find_free_port()}"
    assert "did not take the release" in get_error("zh")


def test_a_release_with_withdrawn_work_is_not_published(releases, hub, cli):
    releases["zh"].project.articles.update(reason="withdrawn")
    assert "have since been withdrawn" in cli.run("release", "publish", "zh", "--repo-id", "lab/late").stderr
    assert cli.json("release", "publish", "en", "--repo-id", "lab/late")["configs"] == ["en"]


def test_a_site_admin_publishes_from_the_page_with_the_current_card(releases, hub, cast):
    root = f"/p/{cast.project.pk}/releases/"
    client = create_client(cast.admin)
    first_tab, stale_tab = (RenderedForm(client.get(f"{root}card/"), "recruitment") for _ in range(2))
    first_tab.submit(pay="每段 2 元")
    stale_tab.submit(consent="Signed forms")
    assert DatasetCard.objects.values_list("pay", "consent").get() == ("每段 2 元", "Signed forms")
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='t')}"}
    response = client.post(
        f"/api/v1/projects/{cast.project.pk}/card/", {"citation": "@misc{x}"}, "application/json", headers=headers
    )
    assert response.json()["pay"] == "每段 2 元"

    cast.admin.is_site_admin = True
    cast.admin.save()
    RenderedForm(client.get(f"{root}{releases['zh'].pk}/publish/"), "repo_id").submit(repo_id="lab/page")
    job = run_job_inline(cast.project.jobs.get(kind="publish_release"))
    assert f"{hub.url}/datasets/lab/page" in client.get(f"/p/{cast.project.pk}/jobs/{job.pk}/").text
    card = hub.repositories["lab/page"].files["README.md"].decode()
    assert "## Pay\n\n每段 2 元" in card and "## Citation\n\n@misc{x}" in card and "Recruitment" not in card
    assert "lab/page" in client.get(f"/p/{cast.project.pk}/audit/").text
