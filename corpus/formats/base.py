import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from django.utils.translation import gettext as _

from corpus.metadata import Metadata, MetadataCollector, dump_metadata, get_extra_values
from corpus.protocols import CollectionProtocol
from corpus.questions import Answer
from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.json import read_items
from duologue.files.sources import Source
from duologue.text.turns import Utterance
from duologue.text.units import Span

# The keys under which a record of some format, or a release's manifest, has a list of objects.
_RECORD_KEYS = frozenset({"utterances", "messages", "history", "dialog", "dialogue", "sources", "article_url"})


_SPLIT_NAMES = {"train": "train", "test": "test", **dict.fromkeys(["dev", "val", "valid", "validation"], "dev")}


@dataclass(slots=True)
class CorpusArticle:
    text: str = ""
    title: str = ""
    topic: str = ""
    url: str = ""
    source_id: str = ""  # set when the id, not the text, identifies the article
    split: str = ""
    external_id: str = ""  # its id in the file, where the text identifies it
    licence: str = ""
    document_id: str = ""  # shared by the passages of one document
    extra: dict[str, Any] = field(default_factory=dict)  # the keys that the reader did not use, `metadata` among them
    metadata: str | None = None  # as JSON, once `collect_metadata` has run


@dataclass(slots=True)
class CorpusDialogue:
    name: str  # "" where the format has no ids
    article: CorpusArticle
    utterances: list[Utterance]
    scenario: str = ""
    split: str = ""  # the corpus's own
    citations: dict[int, list[Span]] = field(default_factory=dict)  # by index, of the utterances that it labels
    extra: dict[str, Any] = field(default_factory=dict)  # as in `CorpusArticle`
    utterance_extras: dict[int, dict[str, Any]] = field(default_factory=dict)
    authors: dict[str, str] = field(default_factory=dict)  # a delivery's `author_id` for each speaker
    metadata: Metadata = field(default_factory=dict)  # as `Revision.metadata`, with each index as its utterance's key
    composition: list[dict[str, Any]] | None = None  # as `Revision.composition`, if a model wrote any utterance
    protocol: CollectionProtocol | None = None
    goal: str = ""
    answers: Sequence[Answer] = ()

    def add_extras(
        self,
        record: Mapping[str, Any],
        used_keys: Collection[str],
        messages: Iterable[Any] = (),
        message_keys: Collection[str] = (),
    ) -> Self:
        """`messages` are the file's objects for the utterances, and `message_keys` their keys that were used."""
        self.extra = get_extra_values(record, used_keys)
        key_set = frozenset(message_keys)
        self.utterance_extras = {
            index: get_extra_values(message, key_set)
            for index, message in enumerate(messages)
            if not key_set.issuperset(message)
        }
        return self

    def collect_metadata(self, collector: MetadataCollector) -> None:
        """Sets `metadata`, and the article's."""
        try:
            self.article.metadata = dump_metadata(collector.collect(self.article.extra))
            utterances = {str(index): collector.collect(extra) for index, extra in self.utterance_extras.items()}
            parts = {
                "dialogue": collector.collect(self.extra),
                "utterances": {key: row for key, row in utterances.items() if row},
            }
        except BadInput as error:
            raise BadInput(f"{self.name or self.article.title}: {error}") from error
        self.metadata = {name: part for name, part in parts.items() if part}


def list_extra_keys(dialogues: Iterable[CorpusDialogue]) -> list[str]:
    collector = MetadataCollector()
    for dialogue in dialogues:
        dialogue.collect_metadata(collector)
    return collector.ignored_keys


@dataclass(frozen=True)
class Format:
    name: str
    source: str
    licence: str
    language: str  # "" to detect it from the text
    keys: frozenset[str]  # required keys of a file's first object
    # Yields dialogues, and articles that only backfill those of an earlier import.
    read: Callable[[Sequence[Source]], Iterator[CorpusDialogue | CorpusArticle]]


def read_first_keys(source: Source) -> set[str]:
    for item in read_items(source, _RECORD_KEYS):
        if item.error:
            raise BadInput(f"{source.name}:{item.number}: {item.error}")
        return set(item.value) if isinstance(item.value, dict) else set()
    return set()


def convert_items[T](source: Source, convert: Callable[[Any], T]) -> Iterator[T]:
    """Applies `convert` to each item. A malformed item raises BadInput with the file name and item number."""
    for item in read_items(source, _RECORD_KEYS):
        try:
            if item.error:
                raise BadInput(item.error)
            converted = convert({"id": item.key} | item.value if item.key else item.value)
            if isinstance(converted, CorpusDialogue):
                check_dialogue_size(converted)
        except (BadInput, KeyError, TypeError, AttributeError, ValueError) as error:
            if isinstance(error, KeyError):
                cause = _("The key %(key)s is missing.") % {"key": error}
            else:
                cause = str(error) if isinstance(error, BadInput) else _("A value has the wrong type.")
            raise BadInput(f"{source.name}:{item.number}: {cause}") from error
        yield converted


def check_dialogue_size(dialogue: CorpusDialogue) -> None:
    if len(dialogue.utterances) > limits.MAX_UTTERANCES:
        raise BadInput(_("A dialogue has at most %(limit)s utterances.") % {"limit": f"{limits.MAX_UTTERANCES:,}"})
    lengths = [len(utterance["text"]) for utterance in dialogue.utterances]
    if max(len(dialogue.scenario), *lengths, 0) > limits.MAX_UTTERANCE_CHARACTERS:
        raise BadInput(
            _("An utterance has 1 to %(limit)s characters.") % {"limit": f"{limits.MAX_UTTERANCE_CHARACTERS:,}"}
        )
    if sum(lengths) > limits.MAX_DIALOGUE_CHARACTERS:
        limit = f"{limits.MAX_DIALOGUE_CHARACTERS:,}"
        raise BadInput(_("A dialogue has at most %(limit)s characters.") % {"limit": limit})
    article = dialogue.article
    if max(map(len, (article.text, article.title, article.url, article.source_id))) > limits.MAX_FIELD_CHARACTERS:
        raise BadInput(_("A field has at most %(limit)s characters.") % {"limit": f"{limits.MAX_FIELD_CHARACTERS:,}"})


def detect_split(name: str) -> str:
    """Returns the split that a file's or directory's `name` starts or ends with, as in `valid_freq`, or ""."""
    words = re.split(r"[\W_]+", name.lower())
    return _SPLIT_NAMES.get(words[0]) or _SPLIT_NAMES.get(words[-1], "")


def read_split_files(
    files: Iterable[Source], read: Callable[[Source], Iterable[CorpusDialogue]]
) -> Iterator[CorpusDialogue]:
    """Gives each dialogue the split that its file is named after."""
    for file in files:
        split = detect_split(file.name.stem)
        for dialogue in read(file):
            dialogue.split = split
            yield dialogue


def parse_text(value: Any) -> str:
    """Accepts a string, or a number for files that omit the quotation marks. Raises TypeError otherwise."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(value)
    return str(value)


def parse_optional_text(value: Any) -> str:
    return "" if value is None else parse_text(value)


def require_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(value)
    return value


def assign_alternating_speakers(texts: Iterable[Any]) -> list[Utterance]:
    return [{"speaker": "AB"[index % 2], "text": parse_text(value)} for index, value in enumerate(texts)]


def assign_speaker_letters(speaker_text_pairs: Iterable[tuple[Any, Any]]) -> list[Utterance]:
    """Labels the first speaker A and the other B."""
    pairs = list(speaker_text_pairs)
    return [{"speaker": "AB"[speaker != pairs[0][0]], "text": parse_text(value)} for speaker, value in pairs]


def format_triple(triple: Iterable[Any]) -> str:
    return " ".join(map(parse_text, triple))


def format_triples(triples: Iterable[Iterable[Any]]) -> str:
    return "\n".join(dict.fromkeys(map(format_triple, triples)))


def locate_parts(parts: Iterable[str]) -> dict[str, Span]:
    """Returns the span of each part's first occurrence in the text that joins `parts` with one character."""
    spans: dict[str, Span] = {}
    start = 0
    for part in parts:
        spans.setdefault(part, (start, start + len(part)))
        start += len(part) + 1
    return spans
