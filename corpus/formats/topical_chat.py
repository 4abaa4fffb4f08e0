"""Topical-Chat's conversations. They name their article by its link; the texts are not distributed with them."""

from collections.abc import Iterator, Sequence
from typing import Any

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_speaker_letters,
    convert_items,
    parse_optional_text,
    parse_text,
    read_split_files,
    require_list,
)
from duologue.files.sources import Source


def _parse_dialogue(record: Any) -> CorpusDialogue:
    url = parse_text(record["article_url"])
    messages = require_list(record["content"])
    return CorpusDialogue(
        parse_optional_text(record.get("id")),
        CorpusArticle(url=url, source_id=url or "none"),
        assign_speaker_letters((message["agent"], message["message"]) for message in messages),
    ).add_extras(record, ("id", "article_url", "content"), messages, ("agent", "message"))


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    dialogue_files = [file for file in files if "reading_sets" not in file.name.parts]
    return read_split_files(dialogue_files, lambda file: convert_items(file, _parse_dialogue))


FORMAT = Format(
    "topical-chat",
    "Topical-Chat (Gopalakrishnan et al. 2019)",
    "",
    "en",
    frozenset({"article_url", "content"}),
    _read_corpus,
)
