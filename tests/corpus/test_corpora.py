import json

import pytest

from corpus.dialogues.queries import get_corpus_counts
from corpus.models import SplitAssignment
from duologue.errors import BadInput
from tests.files.test_sources import build_zip_bytes
from tests.support.data import MARATHON, PUBLIC_DATA, build_dialogue_record, encode_json_lines
from tests.support.projects import add_dialogues, create_room, import_corpus_files


def encode_files(values):
    return {
        name: value if isinstance(value, bytes) else json.dumps(value, indent=1).encode()
        for name, value in values.items()
    }


def get_stored_dialogues(project):
    return [
        (
            dialogue.article.topic,
            dialogue.article.text,
            [f"{utterance['speaker']}:{utterance['text']}" for utterance in dialogue.revision.utterances],
        )
        for dialogue in project.dialogues.order_by("id")
    ]


TRIPLE = {"name": "灯塔", "attrname": "位置", "attrvalue": "海边"}
FILM = {"0": {"cast": ["Ann"], "movieName": "Tide"}, "1": "One.", "2": "Two.", "3": "Three.", "wikiDocumentIdx": 4}
CMU_DOG_DIALOGUE = {
    "wikiDocumentIdx": 4,
    "history": [{"uid": uid, "text": text} for uid, text in [("user2", "Hi"), ("user2", ""), ("user1", "Yo")]],
}
NATURALCONV = encode_files(
    {
        "dialog_release.json": [
            {"dialog_id": "0_1", "document_id": 0, "content": ["早", "早啊", "走吧"]},
            {"dialog_id": "0_2", "document_id": 0, "content": ["早", "早啊", "走吧"]},
            {"dialog_id": "1_1", "document_id": 1, "content": ["在吗", "在"]},
        ],
        "document_url_release.json": [
            {"document_id": "0", "topic": "体育", "url": "https://example.org/a"},
            {"document_id": "1", "topic": "健康", "url": "https://example.org/a"},
        ],
        "train.txt": b"0_1\r\n0_2\r\n",
        "dev.txt": b"",
        "test.txt": b"1_1\n",
        "LICENSE": b"...",
    }
)
NATURALCONV_TEXTS = encode_files({"0.json": {"title": "雨中开跑", "text": "正文"}, "1.json": {"title": "", "text": ""}})


@pytest.mark.parametrize(
    ("files", "language", "expected"),
    [
        (
            {"travel/dev.json": [{"messages": [{"message": "在哪？", "attrs": [TRIPLE]}, {"message": "海边", "attrs": [TRIPLE]}]}],
             "travel/kb_travel.json": {"灯塔": []}},
            "zh",
            [("travel", "灯塔 位置 海边", ["A:在哪？", "B:海边"])],
        ),
        (
            {"dev.txt": encode_json_lines([{"knowledge": [["潮 汐", "导演", "Ann Lee"]], "conversation": ["看 过 吗 ?", "看 过 Blue Tide 。"]}])},
            "zh",
            [("film", "潮汐 导演 Ann Lee", ["A:看过吗?", "B:看过Blue Tide。"])],
        ),
        (
            {"dog.zip": build_zip_bytes(encode_files({"x/WikiData/Tide.json": FILM, "x/test/a.json": CMU_DOG_DIALOGUE, "x/train/a.json": CMU_DOG_DIALOGUE, "x/README.md": b"#"}))},
            "en",
            [("film", "Ann\nTide\nOne.\nTwo.\nThree.", ["A:Hi", "A:", "B:Yo"])],
        ),
        (
            {"train.json": [{"chosen_topic": "Tide", "chosen_topic_passage": ["It rises.", "It falls."],
                             "dialog": [{"speaker": "1_Wizard", "text": "Hi"}, {"speaker": "0_Apprentice", "text": "Yo"}]}]},
            "en",
            [("", "It rises. It falls.", ["A:Hi", "B:Yo"])],
        ),
        (
            {"own.jsonl": encode_json_lines([build_dialogue_record(1, {"text": "Tides.", "topic": "sea"}, [" a\0b ", "x" * 60_000])])},
            "en",
            [("sea", "Tides.", ["A: a\0b ", "B:" + "x" * 60_000])],
        ),
    ],
    ids=["kdconv", "duconv", "cmu-dog", "wizard", "own"],
)  # fmt: skip
def test_formats_are_recognised_and_imported_once(project, files, language, expected):
    import_corpus_files(project, encode_files(files))
    assert (get_stored_dialogues(project), project.language) == (expected, language)
    assert import_corpus_files(project, encode_files(files))["dialogues"] == 0


def test_naturalconv_import_keeps_splits_and_backfills_article_texts(project):
    result = import_corpus_files(project, NATURALCONV)
    assert [result[key] for key in ("dialogues", "utterances", "articles", "dialogues_without_article_text")] == [
        3,
        8,
        2,
        3,
    ]
    assert dict(SplitAssignment.objects.values_list("article__source_id", "split")) == {"0": "train", "1": "test"}
    second_result = import_corpus_files(project, NATURALCONV_TEXTS)
    assert (second_result["article_texts_added"], second_result["dialogues_without_article_text"]) == (1, 1)
    assert [row[:2] for row in get_stored_dialogues(project)] == [
        ("sports", "正文"),
        ("sports", "正文"),
        ("health", ""),
    ]


def test_naturalconv_import_reads_article_texts_from_the_same_directory(project):
    assert import_corpus_files(project, NATURALCONV_TEXTS | NATURALCONV)["dialogues_without_article_text"] == 1


def test_articles_are_deduplicated_by_text_and_an_id_collision_keeps_both_dialogues(project):
    records = [
        build_dialogue_record(1, MARATHON),
        build_dialogue_record(2, {**MARATHON, "title": "别的标题"}) | {"id": "d1"},
    ]
    result = add_dialogues(project, [*records, records[0]])
    assert (result["dialogues"], result["articles"], result["duplicates"]) == (2, 1, 1)
    assert get_corpus_counts(project)["topics"] == {"sports": {"articles": 1, "dialogues": 2, "utterances": 40}}


def test_imported_articles_are_not_assigned_to_rooms(project, cast):
    add_dialogues(project, [build_dialogue_record(1)])
    assert create_room(project, cast.first, cast.second) is None


def test_mixing_formats_needs_confirmation(project):
    add_dialogues(project, [build_dialogue_record(1)])
    with pytest.raises(BadInput, match="even if the project holds other data"):
        import_corpus_files(project, NATURALCONV)
    assert import_corpus_files(project, NATURALCONV, mix=True)["dialogues"] == 3


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        (b"{oops\n", "c.jsonl:2: This is not valid JSON"),
        (encode_json_lines([{"utterances": []}]), "c.jsonl:2: The key 'article' is missing"),
        (
            encode_json_lines([build_dialogue_record(2) | {"utterances": "hello"}]),
            "c.jsonl:2: A value has the wrong type",
        ),
        (encode_json_lines([build_dialogue_record(2) | {"article": {}}]), "neither a text nor an id"),
    ],
)
def test_an_invalid_line_is_reported_and_aborts_the_import(project, line, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        import_corpus_files(project, {"c.jsonl": encode_json_lines([build_dialogue_record(1)]) + line})
    assert not project.dialogues.exists()


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [("kdconv", [900, 19_058, 900, 0]), ("cmu-dog.zip", [4_111, 129_938, 30, 110]), ("duconv", [200, 1_790, 200, 0])],
)
@pytest.mark.slow
def test_public_corpora_import_with_the_expected_counts(cli, db, name, expected):
    result = cli.json("corpus", "import", PUBLIC_DATA / name)
    assert [result[key] for key in ("dialogues", "utterances", "articles", "duplicates")] == expected
