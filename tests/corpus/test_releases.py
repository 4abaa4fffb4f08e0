import hashlib
import json
import sys
from collections import Counter

import pytest
from django.core.files.storage import default_storage
from hypothesis import given
from hypothesis import strategies as st

from corpus.models import Flag, SplitAssignment
from corpus.releases import building, planning
from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from corpus.releases.splitting import SplitGroup, assign_splits
from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from duologue.tracker import Tracker
from tests.corpus.test_corpora import NATURALCONV, encode_files, get_stored_dialogues
from tests.support.data import MARATHON, MARATHON_UTTERANCES, build_dialogue_record, generate_news_text
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_finished_dialogue,
    import_corpus_files,
    submit_review,
)
from tests.support.servers import Installation

FORMATS = ["naturalconv", "parquet", "chat"]


def create_test_release(project, seed=0, output_directory=None, **options):
    return create_release(
        project=project, options=ReleaseOptions(seed, **options), tracker=Tracker(), output_directory=output_directory
    )


def read_release_splits(created_release):
    with extract_stored_directory(created_release.key) as directory:
        return {path.stem: list(map(json.loads, path.read_bytes().splitlines())) for path in directory.glob("*.jsonl")}


def remove_nulls(value):
    if isinstance(value, dict):
        return {key: remove_nulls(item) for key, item in value.items() if item is not None}
    return list(map(remove_nulls, value)) if isinstance(value, list) else value


def read_directory_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_article_splits(created_release):
    pairs = {
        (dialogue["article"]["id"], split)
        for split, dialogues in read_release_splits(created_release).items()
        for dialogue in dialogues
    }
    assert len(pairs) == len(dict(pairs)), "an article spans two splits"
    return dict(pairs)


def build_paired_records(numbers):
    return [
        build_dialogue_record(
            number,
            {"text": generate_news_text("a", number // 2), "topic": f"t{number // 2 % 2}"},
            ["你好", f"第{number}段"],
        )
        for number in numbers
    ]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=1, max_size=300), st.integers(0, 9))
def test_splits_are_non_empty_and_near_their_share_in_each_topic(articles, seed):
    groups = [SplitGroup(key, topic, size) for key, (topic, size) in enumerate(articles)]
    assign_splits(groups, seed=seed, share=0.05)
    assert len({group.split for group in groups}) == min(len(groups), 3)
    for topic in "abc":
        sizes = Counter(group.split for group in groups if group.topic == topic for _ in range(group.size))
        assert all(abs(sizes[split] - 0.05 * sizes.total()) <= 5 for split in ("dev", "test"))


def test_a_release_is_split_by_article_and_articles_keep_their_split(project):
    add_dialogues(project, build_paired_records(range(80)))
    first_release = create_test_release(project)
    assert first_release.manifest["splits"]["test"] == {"articles": 2, "dialogues": 4, "pairs": 4}
    add_dialogues(project, build_paired_records(range(80, 160)))
    second_release = create_test_release(project, seed=5)
    assert get_article_splits(first_release).items() <= get_article_splits(second_release).items()
    assert Counter(get_article_splits(second_release).values()) == {"train": 72, "dev": 4, "test": 4}


def test_the_same_data_and_seed_give_the_same_bytes(cast):
    for project in (cast.project, cast.elsewhere):
        add_dialogues(project, build_paired_records(range(40)))
    first_archive, second_archive = (
        default_storage.open(create_test_release(project, 3, formats=FORMATS).key).read()
        for project in (cast.project, cast.elsewhere)
    )
    assert first_archive == second_archive


def test_only_accepted_dialogues_are_released_and_missing_articles_are_counted(project):
    with pytest.raises(BadInput, match="no accepted dialogue"):
        create_test_release(project)
    add_dialogues(project, build_paired_records([0, 2, 4]))
    project.dialogues.exclude(name="d0").update(state="pending")
    created_release = create_test_release(project)
    assert (
        [dialogue["id"] for dialogue in read_release_splits(created_release)["train"]],
        created_release.missing_article_count,
    ) == (["d0"], 2)


def test_reimporting_a_release_preserves_splits_source_and_licence(cast, tmp_path):
    add_dialogues(cast.project, build_paired_records(range(20)), source="A corpus", licence="CC0")
    created_release = create_test_release(cast.project, output_directory=tmp_path, formats=FORMATS)
    import_corpus_files(cast.elsewhere, read_directory_files(tmp_path))
    second_release = create_test_release(cast.elsewhere, seed=9)
    assert read_release_splits(second_release) == read_release_splits(created_release)
    assert second_release.manifest["sources"] == [{"source": "A corpus", "licence": "CC0"}]


def build_record_on_text(number, text, utterance_texts=None):
    return build_dialogue_record(number, {"text": text, "topic": "t"}, utterance_texts or ["你好", f"第{number}段"])


def get_dialogue_splits(created_release):
    return {
        dialogue["id"]: split
        for split, dialogues in read_release_splits(created_release).items()
        for dialogue in dialogues
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_story_and_a_repeated_dialogue_stay_in_one_split(project, seed):
    stories = [generate_news_text("a", number, 400) for number in range(60)]
    reprints = [
        text[:290] + generate_news_text("b", number, 110) for number, text in enumerate(stories[:30])
    ]  # overlap 0.56
    repeats = [
        build_record_on_text(200 + number, generate_news_text("c", number), ["你好", f"第{number}段"])
        for number in range(30, 60)
    ]
    add_dialogues(project, [*map(build_record_on_text, range(90), stories + reprints, strict=True), *repeats])
    created_release = create_test_release(project, seed, held_out_percent=25)
    splits = get_dialogue_splits(created_release)
    assert all(splits[f"d{number}"] == splits[f"d{number + (60 if number < 30 else 200)}"] for number in range(60))
    assert (
        Counter(splits.values()) == {"train": 60, "dev": 30, "test": 30} and created_release.manifest["left_out"] == []
    )


def test_a_new_story_that_matches_two_splits_is_excluded_and_listed(project):
    text = generate_news_text("a", 0, 900)
    add_dialogues(
        project,
        [
            build_record_on_text(0, text[:600]),
            build_record_on_text(1, text[300:]),
            build_record_on_text(2, generate_news_text("b", 0)),
        ],
    )
    splits_before = get_dialogue_splits(create_test_release(project))
    copy = build_record_on_text(5, generate_news_text("b", 0), ["你好", "第0段"])
    add_dialogues(project, [build_record_on_text(3, text), build_record_on_text(4, text[:560]), copy])
    created_release = create_test_release(project)
    assert get_dialogue_splits(created_release) == splits_before
    assert {entry["id"]: entry["reason"] for entry in created_release.manifest["left_out"]} == {
        "d3": "joins_two_splits",
        "d4": "joins_two_splits",
        "d5": "duplicate_in_another_split",
    }


def test_a_reprint_is_assigned_the_split_of_its_story(project):
    add_dialogues(project, [build_record_on_text(number, generate_news_text("a", number)) for number in range(3)])
    splits_before = get_dialogue_splits(create_test_release(project))
    add_dialogues(
        project,
        [build_record_on_text(10 + number, generate_news_text("a", number) + "（转载）") for number in range(3)],
    )
    splits_after = get_dialogue_splits(create_test_release(project))
    assert [splits_after[f"d1{number}"] for number in range(3)] == [splits_before[f"d{number}"] for number in range(3)]


def test_a_leak_between_splits_aborts_the_release_without_side_effects(project, tmp_path, monkeypatch):
    add_dialogues(
        project, [build_record_on_text(number, generate_news_text("a", 0) + "转" * number) for number in range(3)]
    )

    def build_leaking_plan(entries, stories, *args):
        return planning.ReleasePlan(dict(zip(stories.articles, ["train", "dev", "test"], strict=True)), entries)

    monkeypatch.setattr(building, "plan_release", build_leaking_plan)
    with pytest.raises(BadInput, match="two splits"):
        create_test_release(project, output_directory=tmp_path / "release")
    assert not (project.releases.exists() or SplitAssignment.objects.exists() or list(tmp_path.iterdir()))


def test_official_splits_are_kept_exactly_and_their_overlaps_reported(project, tmp_path):
    import_corpus_files(
        project, NATURALCONV | encode_files({f"{number}.json": {"text": MARATHON["text"]} for number in range(2)})
    )
    created_release = create_test_release(project, output_directory=tmp_path, formats=["naturalconv"])
    assert get_dialogue_splits(created_release) == {"0_1": "train", "0_2": "train", "1_1": "test"}
    assert created_release.manifest["official_overlaps"] == [{"kind": "story", "train": "0", "test": "1"}]
    for name in ("dialog_release.json", "document_url_release.json"):
        rows = json.loads((tmp_path / "naturalconv" / name).read_bytes())
        official_rows = [{key: value for key, value in row.items() if not key.startswith("citation")} for row in rows]
        assert official_rows == json.loads(NATURALCONV[name])


def test_each_format_contains_the_same_dialogues(cast, tmp_path):
    import datasets

    non_alternating = build_dialogue_record(20, MARATHON, ["一", "二", "三", "四"])
    non_alternating["utterances"][1]["speaker"] = "A"
    add_dialogues(cast.project, [*build_paired_records(range(20)), non_alternating])
    directory = tmp_path / "release"
    dialogues_by_split = read_release_splits(
        create_test_release(cast.project, output_directory=directory, formats=FORMATS)
    )

    import_corpus_files(cast.elsewhere, read_directory_files(directory / "naturalconv"))
    assert sorted(get_stored_dialogues(cast.elsewhere)) == sorted(get_stored_dialogues(cast.project))
    assert Counter(cast.elsewhere.dialogues.values_list("article__assignment__split", flat=True)) == {
        split: len(dialogues) for split, dialogues in dialogues_by_split.items()
    }

    dataset = datasets.load_dataset(str(directory / "parquet"), cache_dir=str(tmp_path / "cache"))
    for split, name in (("train", "train"), ("dev", "validation"), ("test", "test")):
        assert remove_nulls(list(dataset[name])) == dialogues_by_split[split]

    chats = {
        chat["id"]: chat["messages"]
        for path in directory.glob("chat/*.jsonl")
        for chat in map(json.loads, path.read_bytes().splitlines())
    }
    system, *messages = chats["d20"]
    assert len(chats) == 21 and MARATHON["text"] in system["content"]
    assert messages == [{"role": "user", "content": "一\n二\n三"}, {"role": "assistant", "content": "四"}]
    checksums = dict(line.split("  ")[::-1] for line in (directory / "SHA256SUMS").read_text().splitlines())
    assert checksums == {
        name: hashlib.sha256(content).hexdigest()
        for name, content in read_directory_files(directory).items()
        if name != "SHA256SUMS"
    }


def test_no_format_leaks_names_personal_data_or_withheld_article_text(project, cast, tmp_path):
    cast.first.username = "王小明"
    cast.first.save()
    add_articles(project, [MARATHON])
    submit_review(
        cast.reviewer,
        create_finished_dialogue(
            project, cast.first, cast.second, [*MARATHON_UTTERANCES, "打13800138000", "记下了，谢谢"]
        ),
    )
    created_release = create_test_release(
        project, output_directory=tmp_path, formats=["naturalconv", "chat"], article_text=False, licence="CC BY 4.0"
    )
    release_text = b"".join(read_directory_files(tmp_path).values()).decode()
    assert not any(secret in release_text for secret in ("王小明", "second", "13800138000", "芦苇湿地"))
    assert read_release_splits(created_release)["train"][0]["annotators"] == {"A": "annotator-1", "B": "annotator-2"}
    datasheet = (tmp_path / "DATASHEET.md").read_text(encoding="utf-8")
    for expected in (
        "| Utterances | 22 |",
        '"copied_run":15',
        "Read by one reviewer: 1",
        "100.0% were accepted",
        "CC BY 4.0",
        "`***`: 1",
    ):
        assert expected in datasheet


def test_every_utterance_of_a_scanned_dialogue_is_folded(project):
    records = build_paired_records(range(6))
    records[0]["utterances"][0]["text"] = "我的电话是13812345678"
    records[0]["utterances"][1]["text"] = "我的是¹³⁹¹²³⁴⁵⁶⁷⁸"  # digits only after folding
    add_dialogues(project, records)
    create_test_release(project)
    assert Flag.objects.filter(kind="personal_data").count() == 2


def test_the_release_form_starts_with_the_last_releases_choices(project, cast):
    add_dialogues(project, build_paired_records(range(6)))
    choices = {"licence": "CC BY 4.0", "article_text": False, "held_out_percent": 10}
    create_test_release(project, **choices)
    assert (
        choices.items() <= create_client(cast.admin).get(f"/p/{project.pk}/releases/").context["form"].initial.items()
    )


@pytest.mark.slow
def test_a_release_made_by_several_processes_has_the_same_files(live, project, tmp_path):
    records = build_paired_records(range(6))
    records[0]["utterances"][0]["text"] = "我的电话是①③⑧①②③④⑤⑥⑦⑧"
    add_dialogues(project, records)
    program = "from duologue import database as d; d.MIN_PARALLEL_ROWS = 0; from duologue.site.cli import main; main()"
    parallel = Installation(
        live.home, command=(sys.executable, "-c", program), DATABASE_URL=live.environment["DATABASE_URL"]
    )
    for installation, name in ((parallel, "parallel"), (live, "serial")):
        installation.json("release", "create", "--project", "main", "--out", tmp_path / name)
    assert (tmp_path / "parallel/SHA256SUMS").read_text() == (tmp_path / "serial/SHA256SUMS").read_text()
    assert "我的电话是***" in "".join(path.read_text() for path in (tmp_path / "parallel").glob("*.jsonl"))
