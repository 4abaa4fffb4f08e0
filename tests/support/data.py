"""Test data: generated here, taken from the sample project, or public data kept outside the repository."""

import json
import os
import random
from functools import cache
from pathlib import Path

from duologue.text.sentences import find_sentence_spans

ROOT = Path(__file__).parent.parent.parent
PUBLIC_DATA = Path(os.environ.get("DUOLOGUE_TEST_DATA") or ROOT.parent / "shared" / "data")

_DEMO_DIRECTORY = ROOT / "platform/duologue/site/demo"
ARTICLES = json.loads((_DEMO_DIRECTORY / "articles.json").read_bytes())
SAMPLE_DIALOGUES = json.loads((_DEMO_DIRECTORY / "dialogues.json").read_bytes())
MARATHON = ARTICLES[0]
SCENARIO = SAMPLE_DIALOGUES[0]["scenario"]
MARATHON_UTTERANCES = SAMPLE_DIALOGUES[0]["utterances"]
# Twenty utterances that share no distinctive term with the marathon article.
UNGROUNDED_UTTERANCES = SAMPLE_DIALOGUES[3]["utterances"][5:] + SAMPLE_DIALOGUES[1]["utterances"][8:13]

LABELS = ["体育", "娱乐", "科技", "时政", "财经", "房产"]


@cache
def _generate_vocabulary(label):
    rng = random.Random(label)
    return ["".join(chr(rng.randrange(0x4E00, 0x6500)) for _ in range(2)) for _ in range(150)]


def generate_news_text(label, seed, length=300):
    """Returns random text from a per-label vocabulary, so that a classifier can separate the labels."""
    rng = random.Random(f"{label}{seed}")
    words = [rng.choice(_generate_vocabulary(rng.choice([label, "common"]))) for _ in range(length)]
    return "".join(word + "，" * (index % 9 == 8) for index, word in enumerate(words))[: length - 1] + "。"


def generate_labelled_news(count_per_label=8, labels=LABELS):
    return [
        {"label": label, "text": generate_news_text(label, seed)} for seed in range(count_per_label) for label in labels
    ]


def build_utterances(texts):
    return [{"speaker": "AB"[index % 2], "text": text} for index, text in enumerate(texts)]


def build_dialogue_record(number, article=None, texts=None, topic="sports"):
    return {
        "id": f"d{number}",
        "article": article or {"title": f"标题{number}", "text": generate_news_text(topic, number), "topic": topic},
        "scenario": SCENARIO,
        "utterances": build_utterances(texts or SAMPLE_DIALOGUES[number % len(SAMPLE_DIALOGUES)]["utterances"]),
    }


def encode_json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def build_delivery_record(number, **changes):
    """A dialogue on the marathon article with no violation, no flag and no near-duplicate."""
    texts = [
        f"青岚湖{generate_news_text('talk', number, 8)}",
        *(generate_news_text(f"talk{number}", index, 12) for index in range(19)),
    ]
    return build_dialogue_record(number, MARATHON, texts) | changes


MATCH_REPORT = {
    "topic": "sports",
    "title": "云岭队主场大胜海湾队",
    "text": (
        "周六晚上，联赛第12轮在云岭体育场进行，云岭队以5-0战胜海湾队。现场涌入1.2万名球迷，创下本赛季的上座纪录。\n"
        "前锋陆天骁上演了帽子戏法，这名23岁的射手已经连续四轮破门。赛后他把比赛用球送给了看台上的小球童。\n"
        "海湾队门将在上半场因伤离场，替补门将此前从未在联赛中登场。主教练表示球队需要尽快走出低谷，下周的杯赛将轮换阵容。\n"
        "云岭体育场建成于2009年，草皮在去年冬天整体更换过，排水系统也经过了改造。俱乐部计划在南看台加装顶棚，并开通往返市区的免费班车。"
    ),
}
WRONG_SCORE, RIGHT_SCORE = "昨晚云岭队4-0赢了海湾队，太痛快了。", "昨晚云岭队五比零赢了海湾队，太痛快了。"
HAT_TRICK = "是啊，陆天骁那个帽子戏法真漂亮。"


def find_sentence(article_text, phrase):
    """Returns the span of the sentence that has `phrase`, as JSON has it."""
    return next([start, end] for start, end in find_sentence_spans(article_text) if phrase in article_text[start:end])
