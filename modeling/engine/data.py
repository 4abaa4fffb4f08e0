"""Reads a release directory as (context, reply) pairs."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from duologue.errors import BadInput
from modeling.engine.messages import Message

SPLITS = ("train", "dev", "test")
RELEASE_FILE_NAMES = ("manifest.json", *(f"{split}.jsonl" for split in SPLITS))
MAX_CONTEXT_UTTERANCES = 3
LATEST_RELEASE_FORMAT = 1


class Pair(NamedTuple):
    dialogue_id: str
    position: int  # of the reply in its dialogue
    article_id: str
    context: list[str]
    reply: str
    article_text: str = ""
    sentence: str = ""  # of the article, for a model that reads one
    speakers: Sequence[str] = ()  # of the context and then of the reply; if empty, two speakers alternate
    earlier: Sequence[str] = ()  # the utterances before the context
    dialogue_speakers: Sequence[str] = ()  # of the whole dialogue; if empty, two speakers alternate
    scenario: str = ""

    @property
    def by_replier(self) -> list[bool]:
        """For each utterance of the context, whether its speaker is also the reply's."""
        speakers = self.speakers or [str(index % 2) for index in range(len(self.context) + 1)]
        return [speaker == speakers[-1] for speaker in speakers[:-1]]

    @property
    def history(self) -> list[tuple[str, bool]]:
        """Every utterance before the reply, and whether its speaker is also the reply's."""
        position = len(self.earlier) + len(self.context)
        speakers = self.dialogue_speakers or [str(index % 2) for index in range(position + 1)]
        earlier = [(text, speakers[index] == speakers[position]) for index, text in enumerate(self.earlier)]
        return [*earlier, *zip(self.context, self.by_replier, strict=True)]

    @property
    def id(self) -> str:
        return f"{self.dialogue_id}#{self.position}"


@dataclass(frozen=True)
class Release:
    directory: Path
    language: str
    checksum: str  # of the manifest, which contains the files' checksums
    file_checksums: dict[str, str]
    pair_counts: dict[str, int]
    _article_text_counts: dict[str, int] = field(default_factory=dict, compare=False)

    def _map_dialogues[R](self, split: str, convert: Callable[[dict[str, Any]], Iterable[R]]) -> list[R]:
        """Reads and verifies a whole split, and concatenates the results of `convert`."""
        path = self.directory / f"{split}.jsonl"
        checksum = hashlib.sha256()
        results: list[R] = []
        article_text_count = 0
        with _report_corruption(path), path.open("rb", buffering=1 << 20) as file:
            for line in file:
                checksum.update(line)
                dialogue = orjson.loads(line)
                if dialogue["article"]["text"].strip():
                    article_text_count += max(len(dialogue["utterances"]) - 1, 0)
                results += convert(dialogue)
        if checksum.hexdigest() != self.file_checksums.get(path.name):
            raise BadInput(Message.WRONG_CHECKSUM % {"path": path})
        self._article_text_counts[split] = article_text_count
        return results

    def read_pairs(self, split: str) -> list[Pair]:
        return self._map_dialogues(split, build_pairs)

    def read_dialogues(self, split: str) -> list[dict[str, Any]]:
        return self._map_dialogues(split, lambda dialogue: [dialogue])

    def read_replies(self, split: str, indexes: Iterable[int]) -> list[str]:
        """The replies of the pairs at the ascending `indexes`, without the memory that all pairs would take."""
        remaining_indexes = iter(indexes)
        next_index = next(remaining_indexes, math.inf)
        end = 0

        def select_replies(dialogue: dict[str, Any]) -> Iterator[str]:
            nonlocal next_index, end
            end += max(len(dialogue["utterances"]) - 1, 0)
            while next_index < end:
                yield dialogue["utterances"][next_index - end]["text"]
                next_index = next(remaining_indexes, math.inf)

        return self._map_dialogues(split, select_replies)

    def sample_replies(self, split: str, dialogue_count: int) -> list[str]:
        """The replies of up to `dialogue_count` evenly spaced dialogues. It reads only those."""
        path = self.directory / f"{split}.jsonl"
        lines = {}
        with _report_corruption(path), path.open("rb") as file:
            for index in range(dialogue_count):
                if file.seek(path.stat().st_size * index // dialogue_count):
                    file.readline()  # the rest of a line
                offset = file.tell()
                lines[offset] = file.readline()
            return [pair.reply for line in lines.values() if line for pair in build_pairs(orjson.loads(line))]

    def count_pairs_with_article_text(self, split: str) -> int:
        if split not in self._article_text_counts:
            self._map_dialogues(split, lambda dialogue: ())
        return self._article_text_counts[split]

    def export_test_contexts(self) -> str:
        """Returns the test contexts as JSON Lines, for an external system to reply to."""
        rows = (
            {"id": pair.id, "context": pair.context, "by_replier": pair.by_replier, "article": pair.article_text}
            | {"scenario": pair.scenario, "history": [{"text": text, "by_replier": own} for text, own in pair.history]}
            for pair in self.read_pairs("test")
        )
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(Message.CORRUPT_FILE % {"path": path}) from error


def build_pairs(dialogue: dict[str, Any]) -> list[Pair]:
    texts = [utterance["text"] for utterance in dialogue["utterances"]]
    speakers = tuple(utterance["speaker"] for utterance in dialogue["utterances"])
    dialogue_id = dialogue["id"]
    article = dialogue["article"]
    article_text = article["text"].strip()
    pairs = []
    for position in range(1, len(texts)):
        start = max(position - MAX_CONTEXT_UTTERANCES, 0)
        context = texts[start:position]
        pair_speakers = speakers[start : position + 1]
        pairs.append(
            Pair(
                dialogue_id,
                position,
                article["id"],
                context,
                texts[position],
                article_text,
                "",
                pair_speakers,
                texts[:start],
                speakers,
                dialogue.get("scenario", ""),
            )
        )
    return pairs


def open_release(directory: Path, required_splits: Sequence[str] = SPLITS) -> Release:
    try:
        content = (directory / "manifest.json").read_bytes()
        manifest = json.loads(content)
        if manifest["format_version"] > LATEST_RELEASE_FORMAT:
            versions = {"version": manifest["format_version"], "latest": LATEST_RELEASE_FORMAT}
            raise BadInput(Message.NEWER_FORMAT % {"path": directory, **versions})
        pair_counts = {split: manifest["splits"][split]["pairs"] for split in SPLITS}
        empty_splits = [split for split in required_splits if not pair_counts[split]]
        checksum = hashlib.sha256(content).hexdigest()
        release = Release(directory, manifest["language"], checksum, manifest["sha256"], pair_counts)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{directory} is not a release folder: it has no readable manifest.json.") from error
    if empty_splits:
        raise BadInput(
            f"The release has no pairs in {' and '.join(empty_splits)}: "
            f"it needs accepted dialogues on {len(empty_splits)} more article{'s' * (len(empty_splits) > 1)}."
        )
    return release


def open_train_releases(release: Release, directories: Iterable[Path]) -> list[Release]:
    """In an order that does not depend on that of `directories`. Empty if they name only `release`."""
    releases = {source.checksum: source for source in (open_release(path, ["train"]) for path in directories)}
    return [] if releases.keys() == {release.checksum} else [releases[checksum] for checksum in sorted(releases)]
