import re
from collections.abc import Iterator, Sequence
from typing import Any

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_alternating_speakers,
    convert_items,
    format_triples,
    read_split_files,
    require_list,
)
from duologue.files.sources import Source

# DuConv is pre-segmented with spaces. Only a space between Latin words or numbers is part of the original text.
_SEGMENTATION = re.compile(r"(?<![A-Za-z0-9]) +| +(?![A-Za-z0-9])")


def _remove_segmentation(segmented_text: str) -> str:
    return _SEGMENTATION.sub("", segmented_text)


def _parse_dialogue(record: Any) -> CorpusDialogue:
    text = format_triples(map(_remove_segmentation, triple) for triple in record["knowledge"])
    return CorpusDialogue(
        "",
        CorpusArticle(text, topic="film"),
        assign_alternating_speakers(map(_remove_segmentation, require_list(record["conversation"]))),
    ).add_extras(record, ("knowledge", "conversation"))


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    return read_split_files(files, lambda file: convert_items(file, _parse_dialogue))


FORMAT = Format("duconv", "DuConv (Wu et al. 2019)", "", "zh", frozenset({"knowledge", "conversation"}), _read_corpus)
