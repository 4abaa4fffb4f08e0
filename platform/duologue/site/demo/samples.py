"""The sample articles and dialogues as records for the importers. It imports no Django."""

import json
from pathlib import Path
from typing import Any

# By utterance index in the first dialogue: a conflict (the article has eight aid stations), and a task reference.
_DEFECTIVE_TEXTS = {
    7: "组委会沿途设了六个补给站，我每个站都停下来吃桂花糕。",
    16: "咱们再聊两句就凑够轮数了，我连双跑鞋都没有。",
}


def _read_records(name: str) -> list[dict[str, Any]]:
    return json.loads((Path(__file__).parent / name).read_bytes())


def load_sample_articles() -> list[dict[str, Any]]:
    return _read_records("articles.json")


def load_sample_dialogues() -> list[dict[str, Any]]:
    articles = load_sample_articles()
    return [
        {
            "id": f"sample-{number}",
            "article": articles[dialogue["article"]],
            "scenario": dialogue["scenario"],
            "utterances": [
                {"speaker": "AB"[index % 2], "text": text, "written_by": "model"}
                for index, text in enumerate(dialogue["utterances"])
            ],
        }
        for number, dialogue in enumerate(_read_records("dialogues.json"), 1)
    ]


def add_sample_defects(first_dialogue: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy of `first_dialogue` that gets the flags `fact_conflict` and `task_reference`."""
    utterances = [
        utterance | {"text": _DEFECTIVE_TEXTS.get(index, utterance["text"])}
        for index, utterance in enumerate(first_dialogue["utterances"])
    ]
    return first_dialogue | {"utterances": utterances}
