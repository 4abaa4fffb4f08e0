import pytest

from annotation.review.verdicts import clear_personal_data
from duologue.text.personal_data import find_personal_data, mask_spans
from tests.corpus.test_releases import create_test_release, read_release_splits
from tests.support.data import (
    ARTICLES,
    MARATHON,
    MARATHON_UTTERANCES,
    SAMPLE_DIALOGUES,
    UNGROUNDED_UTTERANCES,
    build_dialogue_record,
)
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_finished_dialogue,
    deliver_records,
    get_user_access,
    submit_review,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("打我电话138-0013-8000吧", [("phone", "138-0013-8000")]),
        (
            "１３８００１３８０００，或者幺三九零零幺三八零零零",
            [("phone", "１３８００１３８０００"), ("phone", "幺三九零零幺三八零零零")],
        ),
        ("座机是010-62345678，or (212) 555-0147", [("phone", "010-62345678"), ("phone", "(212) 555-0147")]),
        ("身份证11010519491231002X。", [("id_card", "11010519491231002X")]),
        ("发到13800138000@example.com好了", [("email", "13800138000@example.com")]),
        ("加我微信：run_fast88，QQ号是10001234", [("wechat", "run_fast88"), ("qq", "10001234")]),
        ("周一13812345678一会儿打，138—1234—5678也行", [("phone", "13812345678"), ("phone", "138—1234—5678")]),
        ("我微信是zhangsan，QQ号发你：123456789", [("wechat", "zhangsan"), ("qq", "123456789")]),
        ("我的微信号是sunshine", [("wechat", "sunshine")]),
        ("2019-10-01那天3比1赢了，票房13800万，我用微信和iPhone15付的，QQ音乐也不错", []),
        ("It made $1,380,013,800 in 2015 - see you @ 8. WeChat payments are big.", []),
    ],
)
def test_personal_data_is_detected(text, expected):
    assert [(kind, text[start:end]) for kind, start, end in find_personal_data(text)] == expected


def test_overlapping_spans_are_masked_once():
    assert mask_spans("0123456789", [(5, 8), (1, 3), (2, 4)]) == "0***4***89"


def get_flag_kinds(dialogue):
    return sorted(set(dialogue.revision.flags.values_list("kind", flat=True)))


COPIED_FRAGMENTS = [f"听说{MARATHON['text'].replace(chr(10), '')[start : start + 12]}" for start in range(0, 200, 13)]


@pytest.mark.parametrize(
    ("texts", "typing_stats", "expected"),
    [
        (MARATHON_UTTERANCES, {"seconds": 8, "pasted": 0.1}, []),
        ([*MARATHON_UTTERANCES, "那明天见。", "好，拜拜。"], {}, []),
        ([*MARATHON_UTTERANCES, "那明天见。", "好，拜拜。", "再见啦！", "嗯嗯，晚安。"], {}, ["padding"]),
        (MARATHON_UTTERANCES, {"seconds": 1, "pasted": 0}, ["too_fast"]),
        (MARATHON_UTTERANCES, {"seconds": 1, "pasted": 1}, ["pasted"]),
        (MARATHON_UTTERANCES[:6] + COPIED_FRAGMENTS, {}, ["high_copy_rate"]),
        (UNGROUNDED_UTTERANCES, {}, ["mention_claimed"]),
    ],
)
def test_flags_inform_and_never_reject(project, cast, texts, typing_stats, expected):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second, texts, **typing_stats)
    assert (get_flag_kinds(dialogue), dialogue.state) == (expected, "pending")


def test_a_script_reused_on_another_article_is_a_near_duplicate_even_of_an_imported_one(project):
    add_dialogues(project, [build_dialogue_record(0, MARATHON, MARATHON_UTTERANCES)])
    reused_texts = [
        text.replace("青岚湖", "螺壳岛").replace("桂花糕", "梭子蟹").replace("女儿", "儿子")
        for text in MARATHON_UTTERANCES
    ]
    duplicate, distinct = deliver_records(
        project,
        [
            build_dialogue_record(1, ARTICLES[7], reused_texts),
            build_dialogue_record(2, ARTICLES[2], SAMPLE_DIALOGUES[2]["utterances"]),
        ],
    )
    assert (duplicate["status"], duplicate["flags"], distinct["flags"]) == ("pending", [{"kind": "near_duplicate"}], [])
    assert (
        project.dialogues.get(name="d1").revision.flags.get().details["dialogue"] == project.dialogues.get(name="d0").pk
    )


def test_personal_data_is_masked_in_releases_until_cleared_and_accepting_clears_nothing(project, cast):
    add_articles(project, [{**MARATHON, "text": MARATHON["text"] + "咨询电话010-62345678。"}])
    texts = [*MARATHON_UTTERANCES, "我的是13800138000，他们的是010-62345678。", "好的，记下了。"]
    dialogue = create_finished_dialogue(project, cast.first, cast.second, texts, "同事，邮箱a1@example.com。")
    submit_review(cast.reviewer, dialogue)

    def read_released_texts():
        (record,) = read_release_splits(create_test_release(project))["train"]
        return record["scenario"], record["utterances"][20]["text"]

    assert read_released_texts() == ("同事，邮箱***。", "我的是***，他们的是010-62345678。")
    clear_personal_data(
        access=get_user_access(project, cast.reviewer), flag=dialogue.revision.flags.last(), cleared=True
    )
    assert read_released_texts() == ("同事，邮箱***。", texts[20])
