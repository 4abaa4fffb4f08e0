import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opencc import OpenCC

from annotation.rules import Rules, check_dialogue
from annotation.thresholds import RuleSettings
from corpus.formats import detect_corpus_format
from duologue.files.sources import iter_path_sources
from tests.support.data import (
    ARTICLES,
    MARATHON,
    MARATHON_UTTERANCES,
    PUBLIC_DATA,
    SAMPLE_DIALOGUES,
    SCENARIO,
    UNGROUNDED_UTTERANCES,
    build_utterances,
    encode_json_lines,
)

RULES = Rules(MARATHON["text"], RuleSettings())
PASSAGE = "今年的赛道第一次经过芦苇湿地和老船坞最后三公里还有一段连续上坡"


def get_violation_tuples(texts, scenario=SCENARIO, rules=RULES, **options):
    return [tuple(violation) for violation in check_dialogue(rules, scenario, build_utterances(texts), **options)]


def replace_utterances(**replacements):
    return [replacements.get(f"text_{index}", text) for index, text in enumerate(MARATHON_UTTERANCES)]


def is_copied(text, rules=RULES):
    return rules.find_copied_spans(text, rules.tokenize(text)) is not None


@pytest.mark.parametrize("dialogue", SAMPLE_DIALOGUES)
def test_sample_dialogues_have_no_violations(dialogue):
    rules = Rules(ARTICLES[dialogue["article"]]["text"], RuleSettings())
    assert get_violation_tuples(dialogue["utterances"], dialogue["scenario"], rules) == []


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (MARATHON_UTTERANCES[:19], [("turns", None)]),
        ([], [("turns", None), ("mention", None)]),
        (replace_utterances(text_15="嗯。", text_17="好的"), []),
        (replace_utterances(text_15="嗯。", text_17="好的", text_19="行吧行"), [("perfunctory", None)]),
        (
            [
                *replace_utterances(text_15="嗯。", text_17="好的", text_19="行吧行"),
                "那就这么说定了。",
                "明天早上见吧。",
            ],
            [],
        ),
        (replace_utterances(text_19="可不是嘛 现在跑得比我還快!"), [("perfunctory", None)]),
        (replace_utterances(text_18=MARATHON_UTTERANCES[13]), []),  # repeats are counted per speaker
        (replace_utterances(text_4=PASSAGE[:14]), []),
        (replace_utterances(text_4=PASSAGE[:15]), [("repetition", 4)]),
        (replace_utterances(text_4="六千多名跑者呀沿着环湖绿道呢组委会沿途设了嘛八个补给站"), [("repetition", 4)]),
        (UNGROUNDED_UTTERANCES, [("mention", None)]),
        ([*UNGROUNDED_UTTERANCES[:19], "我们可以一起去吗？"], [("mention", None)]),  # 以一 is in the article too
    ],
)
def test_check_dialogue_returns_the_expected_violations(texts, expected):
    assert get_violation_tuples(texts) == expected


def test_blank_scenario_is_a_violation_and_a_claimed_mention_counts():
    assert get_violation_tuples(MARATHON_UTTERANCES, " 。\u200b") == [("scenario", None)]
    assert get_violation_tuples(UNGROUNDED_UTTERANCES, mention_claimed=True) == []


def test_english_is_counted_in_words():
    article = "The Brightwater ferry will run every twenty minutes from Monday, the harbour office said, after a refit."
    rules = Rules(article, RuleSettings("en"))
    assert is_copied(article.upper().replace(" ", "  "), rules)
    assert not is_copied("They say it will run every twenty minutes from Monday!", rules)
    assert rules.find_mentions(rules.tokenize("Ever taken Brightwater's boat?"))
    assert not rules.find_mentions(rules.tokenize("See you on Monday at the office."))


FILLER = st.text(
    " \t\n　，。！？、·…—-_*~#@/|“”😀\u200b\u200d\u2060\ufeff\u00ad\ufe0f\u3164\u0301\u202e\x00", max_size=3
)


@given(st.integers(0, len(PASSAGE) - 15), st.lists(st.tuples(FILLER, st.booleans()), min_size=15, max_size=15))
def test_copy_is_detected_despite_filler_or_traditional_characters(start, obfuscations):
    convert = OpenCC("s2tw").convert
    obfuscated_chars = zip(PASSAGE[start:], obfuscations, strict=False)
    assert is_copied(
        "".join((convert(char) if traditional else char) + filler for char, (filler, traditional) in obfuscated_chars)
    )


@given(
    st.lists(
        st.sampled_from([str, str.upper, lambda char: chr(ord(char) + 0xFEE0), lambda char: char + "\u200b"]),
        min_size=9,
    )
)
def test_copy_is_detected_despite_width_or_case_changes(transforms):
    rules = Rules("新款的mate60pro在本周正式开始对外发售了", RuleSettings())
    name = "".join(transform(char) for char, transform in zip("mate60pro", transforms, strict=False))
    assert is_copied(f"新款的{name}在本周正式开始对外发售", rules)


def test_check_command_reports_each_dialogue_and_exits_with_1_on_violations(cli, db):
    valid_dialogue = {
        "id": "good",
        "article": MARATHON,
        "scenario": SCENARIO,
        "utterances": build_utterances(MARATHON_UTTERANCES),
    }
    (cli.directory / "good.jsonl").write_bytes(encode_json_lines([valid_dialogue]))
    (cli.directory / "bad.jsonl").write_bytes(
        encode_json_lines([{**valid_dialogue, "utterances": build_utterances(replace_utterances(text_2=PASSAGE))}])
    )
    assert cli.json("rules", "check", "good.jsonl") == [{"id": "good", "violations": []}]
    assert cli.json("rules", "check", "bad.jsonl", status=1)[0]["violations"] == [
        {"rule": "repetition", "utterance": 2}
    ]


@pytest.mark.public_data
def test_rule_cases_match_their_expected_violations(cli, db):
    path = PUBLIC_DATA / "rule-cases.jsonl"
    expected = {case["id"]: case["expect"] for case in map(json.loads, path.read_bytes().splitlines())}
    results = cli.json("rules", "check", path, status=1)
    assert {result["id"]: [violation["rule"] for violation in result["violations"]] for result in results} == expected


@pytest.mark.public_data
@pytest.mark.slow
def test_mention_detection_has_high_recall_and_few_false_positives_on_public_corpora():
    def load_corpus(name):
        corpus_format, files = detect_corpus_format(list(iter_path_sources([PUBLIC_DATA / name])))
        return list(corpus_format.read(files))

    def compute_mention_rate(dialogues, get_article):
        prepared = [(Rules(get_article(dialogue), RuleSettings()), dialogue.utterances) for dialogue in dialogues]
        return sum(
            any(rules.find_mentions(rules.tokenize(utterance["text"])) for utterance in utterances)
            for rules, utterances in prepared
        ) / len(dialogues)

    kdconv = load_corpus("kdconv")
    rng = random.Random(0)
    news = [line[3:1500] for line in (PUBLIC_DATA / "news/cnews.val.txt").read_text(encoding="utf-8").splitlines()]
    assert compute_mention_rate(kdconv, lambda dialogue: dialogue.article.text) == 1
    assert compute_mention_rate(load_corpus("duconv/dev.txt"), lambda dialogue: dialogue.article.text) >= 0.95
    assert compute_mention_rate(kdconv, lambda dialogue: rng.choice(news)) <= 0.04


VENUE = (
    "小剧场的地址是临川市东湖区梧桐街道解放南路三百零六号二层，门口有一棵很大的老槐树可以当作标记。"
    "演出时间是每周三至周六晚上七点半到九点四十分，入场前需要提前在网上预约座位。"
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("就在临川市东湖区梧桐街道解放南路三百零六号二层。", False),
        ("东湖区梧桐街道解放南路三百零六号二层", False),
        ("每周三至周六晚上七点半到九点四十分，别记错了。", False),
        ("解放南路三百零六号二层，门口有一棵很大的老槐树可以当作标记", True),
        (VENUE, True),
    ],
)
def test_an_address_or_opening_hours_are_no_repetition(text, expected):
    assert is_copied(text, Rules(VENUE, RuleSettings())) == expected


def test_a_common_word_is_a_mention_where_the_article_repeats_it():
    def has_mention(article):
        rules = Rules(article, RuleSettings())
        return bool(rules.find_mentions(rules.tokenize("昨天火箭打得真好")))

    assert has_mention("火箭主场获胜。火箭开局落后，但火箭的替补发挥出色，火箭下一场是客场。")
    assert not has_mention("孩子们今天去看了火箭。")


@pytest.mark.parametrize(
    "text",
    [
        "哈哈哈哈",
        "哈哈嘿嘿呵呵嘻嘻",
        "对对对对对",
        "好的好的好的",
        "ha haha lol hmm",
        "{}",
        "{}啊",
        "哈哈哈{}吧",
        "{0}{0}",
        "是的是的，好的好的，对",
        "不错不错不错",
    ],
)
def test_filler_and_echoes_count_only_as_short_turns(text):
    texts = replace_utterances(text_15="嗯。", text_17="好的", text_19=text.format(MARATHON_UTTERANCES[18]))
    assert get_violation_tuples(texts) == [("perfunctory", None)]
    assert get_violation_tuples([*MARATHON_UTTERANCES[:19], texts[19]]) == []


@pytest.mark.parametrize("text", ["谢谢你啊", "我也看看"])
def test_a_doubled_character_is_no_filler(text):
    assert not RULES.is_short(RULES.tokenize(text))


def test_a_scenario_copied_from_the_article_is_a_violation():
    assert get_violation_tuples(MARATHON_UTTERANCES, MARATHON["text"][:150]) == [("repetition", None)]


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [("address-and-hours", [[], []]), ("main-name", [[]]), ("filler-and-echo", [["perfunctory"]] * 2)],
)
def test_fairness_cases(cli, db, name, expected):
    results = cli.json("rules", "check", PUBLIC_DATA.parent / f"cases/rules/{name}.jsonl", status=int(any(expected)))
    assert [[violation["rule"] for violation in result["violations"]] for result in results] == expected
