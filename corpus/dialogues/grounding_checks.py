"""Grounds the dialogues of a file. It needs no database."""

from collections.abc import Iterator
from typing import Any

from corpus.formats.base import convert_items
from corpus.formats.native import parse_dialogue
from duologue.files.sources import Source
from duologue.text.grounding import ground_utterances


def check_file(source: Source) -> Iterator[dict[str, Any]]:
    """Without an article's text, each utterance's values are null."""
    for number, dialogue in enumerate(convert_items(source, parse_dialogue), 1):
        results = ground_utterances(dialogue.article.text, [utterance["text"] for utterance in dialogue.utterances])
        utterances = results if dialogue.article.text else [dict.fromkeys(result) for result in results]
        yield {"id": dialogue.name or str(number), "utterances": utterances}
