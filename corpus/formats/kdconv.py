from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_alternating_speakers,
    convert_items,
    format_triple,
    locate_parts,
    parse_optional_text,
    read_split_files,
)
from duologue.files.sources import Source

_get_triple = itemgetter("name", "attrname", "attrvalue")


def _parse_dialogue(topic: str, record: Any) -> CorpusDialogue:
    messages = record["messages"]
    cited_lines = [
        dict.fromkeys(format_triple(_get_triple(attribute)) for attribute in message.get("attrs") or ())
        for message in messages
    ]
    spans = locate_parts(dict.fromkeys(chain.from_iterable(cited_lines)))
    text = "\n".join(spans)
    article = CorpusArticle(text, parse_optional_text(record.get("name")), topic)
    if not text:
        article.source_id = article.title or "none"
    utterances = assign_alternating_speakers(message["message"] for message in messages)
    citations = {index: [spans[line] for line in lines] for index, lines in enumerate(cited_lines)}
    dialogue = CorpusDialogue("", article, utterances, citations=citations)
    return dialogue.add_extras(record, ("name", "messages"), messages, ("message", "attrs"))


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    dialogue_files = [file for file in files if not file.name.name.startswith("kb_")]  # those are knowledge bases
    return read_split_files(
        dialogue_files, lambda file: convert_items(file, partial(_parse_dialogue, file.directory_name))
    )


FORMAT = Format("kdconv", "KdConv (Zhou et al. 2020)", "Apache-2.0", "zh", frozenset({"messages"}), _read_corpus)
