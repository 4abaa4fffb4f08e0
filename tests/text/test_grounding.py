import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.text.grounding import find_conflicts, ground_replies, ground_utterance, ground_utterances
from duologue.text.grounding.agreement import are_consistent
from duologue.text.grounding.quantities import find_quantities
from duologue.text.sentences import find_sentence_spans
from duologue.text.units import fold_text
from tests.support.data import HAT_TRICK, MARATHON, MATCH_REPORT, PUBLIC_DATA, RIGHT_SCORE, WRONG_SCORE, find_sentence

ARTICLE = MATCH_REPORT["text"]
ENGLISH_ARTICLE = (
    "The Harbour Bridge opened on March 14, 1962, after six years of construction. It was designed by Edith Marlowe. "
    "About 12,000 cyclists cross it every day.\nTwo thirds of the budget came from tolls. The main span is 480 metres long."
)


def parse_quantity(text):
    (quantity,) = find_quantities(fold_text(text))
    return quantity


@pytest.mark.parametrize(
    ("claim", "fact"),
    [
        ("三比一", "3-1"), ("1:3", "3-1"), ("1.2万", "12,000"), ("一万二", "12000"), ("１２０００", "1.2万"),
        ("twelve thousand", "12,000"), ("two thirds of", "66%"), ("三分之二", "67%"), ("百分之三十", "30%"), ("七成", "70%"),
        ("二〇〇八年三月", "2008-3-2"), ("08年", "2008年3月2日"), ("june 20, 1975", "1975-06-20"), ("一米七四", "174cm"),
        ("108斤", "54kg"), ("三十多分", "37分"), ("将近5000人", "4870人"), ("1.2万", "12,345"), ("7分", "7.4分"),
        ("两个小时", "120分钟"), ("$9 million", "9,000,000 dollars"), ("more than 100", "480"), ("下午两点半", "14:30"),
        ("1亿2000万", "120000000"), ("两千零八", "2008"), ("七八个", "8个"), ("12分", "100-88"),
        ("超过百分之三十", "32%"), ("百分之三十多", "32%"), ("将近百分之五十", "48%"), ("$200M", "$200 million"), ("$50k", "$50,000"),
        ("80 million", "£80m"), ("half a million", "500,000"), ("two point five million", "2,500,000"), ("二十五六岁", "26岁"),
        ("十七八人", "18人"), ("三成五", "35%"), ("九块九", "9.9元"), ("9秒58", "9.58秒"), ("2小时30分钟", "150分钟"), ("12比10", "12:10"),
        ("400万元", "300至500万元"), ("80块", "80美元"), ("120万份", "突破一百万份"), ("80元", "80港元"), ("80 euros", "€80"),
    ],
)  # fmt: skip
def test_spellings_of_one_value_agree(claim, fact):
    assert are_consistent(parse_quantity(claim), parse_quantity(fact))


@pytest.mark.parametrize(
    ("claim", "fact"),
    [
        ("三比二", "3-1"), ("1.2亿", "1.2万"), ("30分", "37分"), ("2009年", "2008年3月2日"), ("3月3日", "2008年3月2日"),
        ("one third of", "66%"), ("第70届", "第71届"), ("164cm", "1.74米"), ("不到100人", "480人"), ("7.5分", "7.4分"),
        ("此前5次", "此前3次"), ("100万元", "300至500万元"), ("$20 million", "$150-200 million"),
        ("800万元", "800万欧元"), ("$80m", "£80m"), ("80 euros", "80 dollars"), ("突破300万份", "突破一百万份"),
    ],
)  # fmt: skip
def test_different_values_do_not_agree(claim, fact):
    assert not are_consistent(parse_quantity(claim), parse_quantity(fact))


@pytest.mark.parametrize(
    ("amount", "conflict_count"), [("800万欧元", 0), ("6000万元", 0), ("800万美元", 1), ("900万欧元", 1)]
)
def test_a_wrong_currency_is_a_conflict_and_a_conversion_is_none(amount, conflict_count):
    result = ground_utterance(f"{ARTICLE}\n云岭队新援的转会费是800万欧元。", [], f"云岭队新援的转会费是{amount}。")
    assert len(result["conflicts"]) == conflict_count


@pytest.mark.parametrize(
    ("article", "context", "text", "conflict"),
    [
        (ARTICLE, [], WRONG_SCORE, ("4-0", "5-0")),
        (ARTICLE, [], "昨晚雲嶺隊四比零贏了海灣隊", ("四比零", "5-0")),
        (ARTICLE, [HAT_TRICK], "他才21岁，前途无量。", ("21岁", "23岁")),
        (ARTICLE, [], "那个体育场是2012年建成的。", ("2012年", "2009年")),
        (ARTICLE, [], "现场来了3万名球迷，破了上座纪录。", ("3万名", "1.2万名")),
        (ENGLISH_ARTICLE, [], "That bridge opened in 1965.", ("1965", "March 14, 1962")),
        (ENGLISH_ARTICLE, [], "Its main span is 840 metres long.", ("840 metres", "480 metres")),
        (ENGLISH_ARTICLE, [], "The bridge was designed by Thomas Keller.", ("Thomas Keller", "Edith Marlowe")),
    ],
)
def test_a_conflict_has_both_values_as_written_and_cites_its_sentence_first(article, context, text, conflict):
    result = ground_utterance(article, context, text)
    assert result["conflicts"] == [{"utterance_value": conflict[0], "article_value": conflict[1]}]
    assert list(result["citations"][0]) == find_sentence(article, conflict[1])
    assert find_conflicts(article, context, text) == result


@pytest.mark.parametrize(
    ("article", "text"),
    [
        (ARTICLE, RIGHT_SCORE), (ARTICLE, "云岭队是4-0赢的海湾队吗？"), (ARTICLE, "云岭队好像4-0赢了海湾队。"),
        (ARTICLE, "云岭队4-0赢了海湾队，对吧？"), (ARTICLE, "我猜下一场云岭队2-0赢。"), (ARTICLE, "我们班上周3-2赢了隔壁班。"),
        (ARTICLE, "云岭队怎么4-0赢的海湾队"), (ARTICLE, "云岭队不是4-0赢的海湾队。"), (ARTICLE, "现场有一万多名球迷。"), (ARTICLE, "我弟弟今年21岁。"),
        (ENGLISH_ARTICLE, "The bridge didn’t really open in 1965."), (MARATHON["text"], "alert(1) 青岚湖"),
        (ENGLISH_ARTICLE, "Did the bridge open in 1965?"), (ENGLISH_ARTICLE, "Maybe the bridge opened in 1965."),
        (ENGLISH_ARTICLE, "I first crossed the bridge in 1998."), (ENGLISH_ARTICLE, "Twelve thousand cyclists cross it daily."),
    ],
)  # fmt: skip
def test_true_values_questions_guesses_and_own_stories_are_no_conflicts(article, text):
    assert ground_utterance(article, [], text)["conflicts"] == []


def test_support_orders_a_quote_a_paraphrase_a_wrong_value_and_small_talk():
    texts = ["云岭队以5-0战胜海湾队。", RIGHT_SCORE, WRONG_SCORE, "早啊，吃饭了吗？"]
    results = [ground_utterance(ARTICLE, [], text) for text in texts]
    scores = [result["support_score"] for result in results]
    assert scores == sorted(scores, reverse=True) and scores[0] > 90 and scores[-1] < 10
    assert [bool(result["citations"]) for result in results] == [True, True, True, False]


_FRAGMENTS = [WRONG_SCORE, HAT_TRICK, "他", "23岁", "比", "万", "点", "分之", "0", "9" * 30, "年", "月", "-", ":", ".", "\n",
              "may 5", "one", " half of", "…", "\u200b", "\x01", "😀", "第", "$", "零", "米", "十", "Edith Keller"]  # fmt: skip
texts_strategy = st.lists(st.sampled_from(_FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join)


@settings(max_examples=150)
@given(st.just(ARTICLE) | texts_strategy, st.lists(texts_strategy, max_size=6), st.sampled_from([1, 9]))
def test_a_result_is_well_formed_and_the_same_alone_in_a_dialogue_and_as_a_reply(article, texts, repeat_count):
    texts = texts * repeat_count
    results = ground_utterances(article, texts)
    assert len(results) == len(texts)
    assert ground_replies(article, texts, texts[1:]) == results[1:]
    for index in range(len(texts))[-7:]:
        result = results[index]
        assert ground_utterance(article, texts[:index], texts[index]) == result
        assert bool(find_conflicts(article, texts[:index], texts[index])) == bool(result["conflicts"])
        assert set(result["citations"]) <= set(find_sentence_spans(article))
        assert 0 <= result["support_score"] <= 100
        assert all(
            row["utterance_value"] in texts[index] and row["article_value"] in article for row in result["conflicts"]
        )


@pytest.mark.public_data
def test_the_papers_dialogue_cites_for_a4_and_a5_and_has_no_conflict():
    record = json.loads((PUBLIC_DATA / "rule-cases.jsonl").read_bytes().splitlines()[0])
    results = ground_utterances(record["article"]["text"], [row["text"] for row in record["utterances"]])
    assert [index for index, result in enumerate(results) if result["citations"]] == [6, 8]
    assert not any(result["conflicts"] for result in results)


def test_grounding_imports_neither_pytorch_nor_django():
    code = "import sys; from duologue.text.grounding import ground_utterance as f; f('五比零。', [], '4-0'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "django"} & set(modules)
