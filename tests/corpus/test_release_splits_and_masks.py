import pytest

from annotation.review.verdicts import mask_text
from corpus.models import Flag
from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from tests.corpus.test_corpora import CMU_DOG_DIALOGUE, FILM, encode_files
from tests.corpus.test_releases import (
    build_paired_records,
    create_test_release,
    get_article_splits,
    read_release_splits,
)
from tests.support.data import MARATHON, PUBLIC_DATA, build_dialogue_record
from tests.support.projects import add_dialogues, get_user_access, import_corpus_files


def get_first_texts(release):
    splits = read_release_splits(release)
    return {split: [record["utterances"][0]["text"] for record in records] for split, records in splits.items()}


def build_kdconv_files(*splits):
    triple = {"name": "灯塔", "attrname": "位置"}
    return encode_files(
        {
            f"travel/{split}.json": [{"messages": [{"message": split, "attrs": [triple | {"attrvalue": split * 9}]}]}]
            for split in splits
        }
    )


def test_kdconv_keeps_its_splits(project):
    assert import_corpus_files(project, build_kdconv_files("train", "dev", "test"))["splits"] == "official"
    assert get_first_texts(create_test_release(project, 5)) == {"train": ["train"], "dev": ["dev"], "test": ["test"]}


def test_splits_without_train_are_ignored(project):
    assert import_corpus_files(project, build_kdconv_files("dev", "test"))["splits"] == "ignored"


def test_cmu_dog_keeps_its_splits_though_they_share_a_film(project):
    files = {
        f"dog/Conversations/{split}/{split}1.json": CMU_DOG_DIALOGUE | {"history": [{"uid": "user1", "text": split}]}
        for split in ("train", "valid", "test")
    }
    import_corpus_files(project, encode_files(files | {"dog/WikiData/Tide.json": FILM}))
    assert get_first_texts(create_test_release(project)) == {"train": ["train"], "dev": ["valid"], "test": ["test"]}


def test_a_new_seed_applies_only_after_a_resplit(project):
    add_dialogues(project, build_paired_records(range(80)))
    first, second = create_test_release(project, 1), create_test_release(project, 2, held_out_percent=20)
    assert get_article_splits(first) == get_article_splits(second)
    with extract_stored_directory(second.key) as directory:
        datasheet = (directory / "DATASHEET.md").read_text(encoding="utf-8")
    assert "seed 1" in datasheet and "seed 2" not in datasheet
    third = create_test_release(project, 2, held_out_percent=20, resplit=True)
    assert [release.lineage for release in (first, second, third)] == [1, 1, 2]
    assert len(read_release_splits(third)["test"]) == 16
    assert get_article_splits(create_test_release(project, 3)) == get_article_splits(third)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("卡号6212 3400 0000 1111 222，转吧", "卡号***，转吧"),
        ("护照是E12340000", "护照是***"),
        ("我家座机是55550177", "我家座机是***"),
        ("我微信号叫riverlamp", "我微信号叫***"),
        ("加个微信呗，搜lamp_0x12就行", "加个微信呗，搜***就行"),
        ("咨询电话是010-55550188", "咨询电话是010-55550188"),
    ],
)
def test_an_imported_corpus_is_masked_except_for_what_its_article_prints(project, text, expected):
    add_dialogues(project, [build_dialogue_record(0, {"text": "电话：(010)55550188"}, [text, "好"])])
    assert get_first_texts(create_test_release(project))["train"] == [expected]


def test_a_reviewer_masks_any_text(project, cast):
    add_dialogues(project, [build_dialogue_record(0, MARATHON, ["我住青禾巷，青禾巷很近", "好"])])
    arguments = {"access": get_user_access(project, cast.reviewer), "dialogue": project.dialogues.get()}
    with pytest.raises(BadInput, match="does not contain"):
        mask_text(**arguments, text="远帆路")
    assert [mask_text(**arguments, text="青禾巷") for _ in range(2)] == [2, 2]
    assert get_first_texts(create_test_release(project))["train"] == ["我住***，***很近"]


@pytest.mark.public_data
@pytest.mark.slow
def test_the_public_phone_numbers_of_kdconv_survive(project):
    paths = (PUBLIC_DATA / "kdconv").rglob("*.json")
    import_corpus_files(project, {str(path.relative_to(PUBLIC_DATA)): path.read_bytes() for path in paths})
    assert "010-" in str(read_release_splits(create_test_release(project)))
    assert not Flag.objects.exists()
