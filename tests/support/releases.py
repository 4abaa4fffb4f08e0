"""Dialogues and runs for tests of the engine that need no database."""

import json
import random

from modeling.engine.run import run_benchmark
from modeling.engine.run_logger import RunLogger
from modeling.engine.settings import Settings
from tests.support.data import SAMPLE_DIALOGUES, build_dialogue_record, generate_news_text


def build_short_dialogues(count, utterance_count=6):
    def get_texts(number):
        return SAMPLE_DIALOGUES[number % len(SAMPLE_DIALOGUES)]["utterances"][number // len(SAMPLE_DIALOGUES) % 12 :][
            :utterance_count
        ]

    return [build_dialogue_record(number, texts=get_texts(number)) for number in range(count)]


def build_distinct_dialogues(count, utterance_count=6):
    """Returns dialogues with distinct transcripts, so that a release excludes none as a duplicate."""
    dialogues = build_short_dialogues(count, utterance_count)
    for number, dialogue in enumerate(dialogues):
        dialogue["utterances"][0]["text"] += str(number)
    return dialogues


def run_tiny_benchmark(release, output_directory, model, *, on_event=lambda event: None, bertscore=False, **settings):
    settings = Settings(model, **{"preset": "tiny", **settings})
    return run_benchmark(release, output_directory, settings, logger=RunLogger(on_event), bertscore=bertscore)


def read_reply_rows(output_directory):
    return list(map(json.loads, (output_directory / "replies.jsonl").read_bytes().splitlines()))


def build_lookup_dialogues(label, count):
    """Each question has one answer, so a model gains from every question that its training data has."""
    rng = random.Random(label)

    def build_texts():
        numbers = rng.sample(range(200), 3)
        return [generate_news_text(f"{label}{kind}{number}", 0, 9) for number in numbers for kind in "qa"]

    return [build_dialogue_record(number, texts=build_texts(), topic=label) for number in range(count)]
