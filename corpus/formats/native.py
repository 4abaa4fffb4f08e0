"""Duologue's native format: JSON Lines, one dialogue per line."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any

import orjson
from django.utils.translation import gettext as _

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    convert_items,
    parse_optional_text,
    parse_text,
    read_first_keys,
    read_split_files,
    require_list,
)
from corpus.metadata import get_extra_values
from corpus.models import CitationSource, Split
from corpus.protocols import CollectionProtocol
from corpus.questions import MAX_QUESTIONS, Answer
from corpus.topics import OwnTopics, parse_own_topic
from duologue.errors import BadInput
from duologue.files.sources import Source
from duologue.text.sentences import parse_citations
from duologue.text.turns import HUMAN, MAX_TEXT_LENGTH, WRITERS, get_composition
from duologue.text.units import Span
from duologue.typed_values import Bounds, InvalidValue, parse_value

MANIFEST_FILE_NAME = "manifest.json"

_MAX_DOCUMENT_ID_LENGTH = 500  # PostgreSQL limits the size of an index entry
_ARTICLE_KEYS = frozenset({"id", "source_id", "text", "title", "topic", "url", "licence", "license", "document_id"})
_DIALOGUE_KEYS = frozenset({"id", "article", "scenario", "utterances"})
_UTTERANCE_KEYS = frozenset({"speaker", "text", "citations", "citation_source", "support_score", "conflicts"})
_LABEL_SOURCES = [source for source in CitationSource.values if source != CitationSource.AUTOMATIC]
_SCALE_VALUES = [str(value) for value in range(1, 11)]
_CandidateText = Annotated[str, Bounds(1, 3 * MAX_TEXT_LENGTH)]  # masking may lengthen it
_GoalText = Annotated[str, Bounds(0, 10_000)]
_Answers = Annotated[tuple[Answer, ...], Bounds(0, 2 * MAX_QUESTIONS)]


def parse_dialogue(record: Any) -> CorpusDialogue:
    article_fields = record["article"]
    text, title, topic, url = (
        parse_optional_text(article_fields.get(key)) for key in ("text", "title", "topic", "url")
    )
    article = CorpusArticle(text, title, topic, url)
    article.external_id = parse_optional_text(article_fields.get("source_id") or article_fields.get("id"))
    article.licence = parse_optional_text(article_fields.get("licence") or article_fields.get("license"))
    article.document_id = parse_optional_text(article_fields.get("document_id"))[:_MAX_DOCUMENT_ID_LENGTH]
    article.extra = get_extra_values(article_fields, _ARTICLE_KEYS)
    if not article.text.strip():
        article.text = ""
        article.source_id = parse_optional_text(article_fields.get("id")) or article.url or article.title
        if not article.source_id:
            raise BadInput(_("The article has neither a text nor an id."))
    dialogue = CorpusDialogue(
        parse_optional_text(record.get("id")),
        article,
        [
            {"speaker": parse_text(utterance["speaker"]), "text": parse_text(utterance["text"])}
            for utterance in require_list(record["utterances"])
        ],
        parse_optional_text(record.get("scenario")),
        citations={
            index: _parse_citations(utterance["citations"], len(article.text))
            for index, utterance in enumerate(record["utterances"])
            if utterance.get("citation_source") in _LABEL_SOURCES and article.text
        },
    ).add_extras(record, _DIALOGUE_KEYS, record["utterances"], _UTTERANCE_KEYS)
    read_writers(dialogue)
    _read_protocol(dialogue)
    return dialogue


def read_writers(dialogue: CorpusDialogue) -> None:
    """A `written_by` with another value is some other tool's, and stays an extra key."""
    values_by_index = {}
    for index, extra in dialogue.utterance_extras.items():
        if extra.get("written_by") in WRITERS and (writer := extra.pop("written_by")) != HUMAN:
            values_by_index[index] = {"written_by": writer}
            if rejected_text := parse_optional_text(extra.pop("rejected_text", None)):
                values_by_index[index]["rejected_text"] = parse_value(_CandidateText, rejected_text, "rejected_text")
    if values_by_index:
        dialogue.composition = get_composition(
            values_by_index.get(index, {}) for index in range(len(dialogue.utterances))
        )


def _read_protocol(dialogue: CorpusDialogue) -> None:
    """Without a protocol of this shape, `protocol`, `goal` and `answers` stay extra keys."""
    extra = dialogue.extra
    if not (isinstance(extra.get("protocol"), dict) and {"template", "speakers"} <= extra["protocol"].keys()):
        return
    dialogue.protocol = _parse_protocol(orjson.dumps(extra.pop("protocol")))
    dialogue.goal = parse_value(_GoalText, extra.pop("goal", ""), "goal")
    dialogue.answers = parse_value(_Answers, extra.pop("answers", ()), "answers")
    for index, answer in enumerate(dialogue.answers):
        if not answer.speaker or (answer.kind == "scale" and answer.value not in _SCALE_VALUES):
            raise InvalidValue(f"answers[{index}]", _("A value has the wrong type."))


@lru_cache(maxsize=16)
def _parse_protocol(content: bytes) -> CollectionProtocol:
    return parse_value(CollectionProtocol, orjson.loads(content), "protocol")


def _parse_citations(value: Any, text_length: int) -> list[Span]:
    spans = parse_citations(value, text_length)
    if spans is None:
        raise BadInput(_("A citation is not a span of the article's text."))
    return spans


def find_release_files(files: Sequence[Source]) -> list[Source]:
    """Returns the manifests and split files of any releases in `files`, without their exports in other formats."""
    manifests = [
        file for file in files if file.name.name == MANIFEST_FILE_NAME and "format_version" in read_first_keys(file)
    ]
    split_paths = {manifest.name.with_name(f"{split}.jsonl") for manifest in manifests for split in Split.values}
    return manifests + [file for file in files if file.name in split_paths]


def read_own_topics(files: Sequence[Source]) -> OwnTopics:
    """The topics that the manifests in `files` define."""

    def parse_manifest(manifest: Any) -> list[OwnTopics]:
        return [parse_own_topic(labels | {"name": name}) for name, labels in manifest.get("own_topics", {}).items()]

    manifests = [file for file in files if file.name.name == MANIFEST_FILE_NAME]
    definitions = [topic for file in manifests for topics in convert_items(file, parse_manifest) for topic in topics]
    return {name: labels for topic in definitions for name, labels in topic.items()}


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue]:
    is_release = bool(find_release_files(files))
    dialogue_files = [file for file in files if file.name.name != MANIFEST_FILE_NAME]
    for dialogue in read_split_files(dialogue_files, lambda file: convert_items(file, parse_dialogue)):
        if is_release:
            dialogue.article.split = dialogue.split
        yield dialogue


FORMAT = Format("duologue", "", "", "", frozenset({"utterances"}), _read_corpus)
