"""Labelled dialogues for fitting and measuring the grounding function. `dev` is for fitting, and `test` never is."""

import csv
import json
import random
import re
import zipfile
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from tests.support.data import PUBLIC_DATA

CASES_DIRECTORY = Path(__file__).parent / "grounding_cases"
_NUMBER = re.compile(r"(?<![A-Za-z0-9.])[0-9]+(?:\.[0-9]+)?")
_SEGMENTATION = re.compile(r"(?<![A-Za-z0-9]) +| +(?![A-Za-z0-9])")


class LabelledDialogue(NamedTuple):
    article: str
    texts: list[str]
    citations: list[list[tuple[int, int]]]  # of each text; any of them is right
    conflicts: list[str | None]  # the wrong value in each text
    kinds: list[str]


def build_dialogue(article, texts, citations=None):
    return LabelledDialogue(article, texts, citations or [[] for _ in texts], [None] * len(texts), [""] * len(texts))


def load_kdconv(split):
    """The article's lines are shuffled, since their order would give the answers away."""
    rng = random.Random(0)
    dialogues = []
    for path in sorted(PUBLIC_DATA.glob(f"kdconv/*/{split}.json")):
        for record in json.loads(path.read_bytes()):
            messages = record["messages"]
            cited_lines = [
                ["{name} {attrname} {attrvalue}".format(**triple) for triple in message.get("attrs", [])]
                for message in messages
            ]
            lines = list(dict.fromkeys(line for lines in cited_lines for line in lines))
            rng.shuffle(lines)
            article = ""
            spans = {}
            for line in lines:
                spans[line] = (len(article), len(article) + len(line))
                article += line + "\n"
            citations = [[spans[line] for line in lines] for lines in cited_lines]
            dialogues.append(build_dialogue(article, [message["message"] for message in messages], citations))
    return dialogues


def load_duconv(split):
    """Both parts come from DuConv's dev split: its first 500 dialogues, and the next 700."""
    paths = (PUBLIC_DATA / name / "dev.txt" for name in ("duconv", "duconv-more"))
    records = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    dialogues = []
    for record in records[:500] if split == "dev" else records[500:]:
        lines = (" ".join(_SEGMENTATION.sub("", part) for part in triple) for triple in record["knowledge"])
        texts = [_SEGMENTATION.sub("", text) for text in record["conversation"]]
        dialogues.append(build_dialogue("\n".join(dict.fromkeys(lines)), texts))
    return dialogues


def load_news():
    lines = (PUBLIC_DATA / "news/cnews.val.txt").read_text(encoding="utf-8").split("\n")
    return [line.split("\t", 1)[1] for line in lines if line]


def load_cases(split):
    """Model-written and model-labelled dialogues on THUCNews articles and on CMU DoG's film articles."""
    news = load_news()
    with zipfile.ZipFile(PUBLIC_DATA / "cmu-dog.zip") as archive:
        names = [name for name in archive.namelist() if "/WikiData/" in name and name.endswith(".json")]
        films = {Path(name).name: json.loads(archive.read(name)) for name in names}
    dialogues = []
    for record in map(json.loads, (CASES_DIRECTORY / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()):
        if record["source"] == "cnews":
            article = news[record["article"]]
        else:
            film = films[record["article"]]
            article = "\n".join([film["0"]["introduction"], film["1"], film["2"], film["3"]])
        columns = ([row[key] for row in record["utterances"]] for key in ("text", "citations", "conflict", "kind"))
        dialogues.append(LabelledDialogue(article, *columns))
    return dialogues


def load_begin(split):
    """Returns (knowledge, previous message, reply, is attributable). Halves of BEGIN's dev split, by knowledge."""
    with (PUBLIC_DATA / "begin/begin_dev_wow.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [
        (row["knowledge"], row["message"], row["response"], row["begin_label"] == "Fully attributable")
        for row in rows
        if ("dev", "test")[crc32(row["knowledge"].lower().encode()) % 2] == split
    ]


def replace_articles(dialogues, articles, rng):
    return [
        build_dialogue(rng.choice([article for article in articles if article != dialogue.article]), dialogue.texts)
        for dialogue in dialogues
    ]


def change_numbers(dialogue, rng):
    """Yields the dialogue up to each utterance that has a number of the article, with one digit of it changed."""
    article_numbers = set(_NUMBER.findall(dialogue.article))
    for index, text in enumerate(dialogue.texts):
        if matches := [match for match in _NUMBER.finditer(text) if match[0] in article_numbers]:
            match = rng.choice(matches)
            positions = [position for position in range(*match.span()) if text[position].isdigit()]
            position = rng.choice(positions[-2:])
            digits = "123456789" if position == match.start() else "0123456789"
            changed = text[:position] + rng.choice(digits.replace(text[position], "")) + text[position + 1 :]
            conflicts = [None] * index + [changed[slice(*match.span())]]
            texts = [*dialogue.texts[:index], changed]
            stated_spans = [stated.span() for stated in _NUMBER.finditer(dialogue.article) if stated[0] == match[0]]
            citations = [*dialogue.citations[:index], dialogue.citations[index] or stated_spans]
            yield LabelledDialogue(dialogue.article, texts, citations, conflicts, [""] * len(texts))
