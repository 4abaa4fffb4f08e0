from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_speaker_letters,
    convert_items,
    detect_split,
    parse_text,
)
from duologue.errors import BadInput
from duologue.files.sources import Source

_FILMS_DIRECTORY = "WikiData"


def _collect_strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return [string for child in children for string in _collect_strings(child)]
    return [value] if isinstance(value, str) else []


def _parse_film(record: Any) -> tuple[str, CorpusArticle]:
    sections = _collect_strings([record[section] for section in "0123"])
    return parse_text(record["wikiDocumentIdx"]), CorpusArticle(
        "\n".join(sections), parse_text(record["0"]["movieName"]), "film"
    )


def _parse_dialogue(name: str, films: dict[str, CorpusArticle], record: Any) -> CorpusDialogue:
    film = films.get(parse_text(record["wikiDocumentIdx"]))
    if film is None:
        raise BadInput(_("Its film is missing. Import CMU DoG together with its WikiData folder."))
    return CorpusDialogue(
        name, film, assign_speaker_letters((message["uid"], message["text"]) for message in record["history"])
    ).add_extras(record, ("wikiDocumentIdx", "history"), record["history"], ("uid", "text"))


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    films = dict(
        film for file in files if file.directory_name == _FILMS_DIRECTORY for film in convert_items(file, _parse_film)
    )
    for file in files:
        if file.directory_name != _FILMS_DIRECTORY:
            for dialogue in convert_items(file, partial(_parse_dialogue, file.name.stem, films)):
                dialogue.split = detect_split(file.directory_name)
                yield dialogue


FORMAT = Format(
    "cmu-dog",
    "CMU DoG (Zhou, Prabhumoye and Black 2018)",
    "",
    "en",
    frozenset({"history", "wikiDocumentIdx"}),
    _read_corpus,
)
