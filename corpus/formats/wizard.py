from collections.abc import Iterator, Sequence
from typing import Any

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_speaker_letters,
    convert_items,
    locate_parts,
    parse_text,
    read_split_files,
    require_list,
)
from duologue.files.sources import Source


def _parse_dialogue(record: Any) -> CorpusDialogue:
    sentences = require_list(record["chosen_topic_passage"])
    article = CorpusArticle(" ".join(sentences), parse_text(record["chosen_topic"]))
    spans = locate_parts(sentences)
    utterances = assign_speaker_letters((message["speaker"], message["text"]) for message in record["dialog"])
    # Only the wizard's turns are labelled. One that used another passage, or none, cites nothing in this article.
    citations = {
        index: [spans[sentence] for sentence in message["checked_sentence"].values() if sentence in spans]
        for index, message in enumerate(record["dialog"])
        if message.get("checked_sentence")
    }
    return CorpusDialogue("", article, utterances, citations=citations).add_extras(
        record,
        ("chosen_topic", "chosen_topic_passage", "dialog"),
        record["dialog"],
        ("speaker", "text", "checked_sentence"),
    )


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    dialogue_files = [file for file in files if file.name.name != "topic_splits.json"]
    return read_split_files(dialogue_files, lambda file: convert_items(file, _parse_dialogue))


FORMAT = Format(
    "wizard", "Wizard of Wikipedia (Dinan et al. 2019)", "", "en", frozenset({"chosen_topic", "dialog"}), _read_corpus
)
