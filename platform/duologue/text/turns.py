from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NotRequired, TypedDict

from duologue.text.units import Span, fold_text

MAX_TEXT_LENGTH = 1_000
WRITERS = HUMAN, MODEL, MODEL_EDITED = "human", "model", "model_edited"

_OPTIONAL_KEYS = ("written_by", "rejected_text", "rhythm")


class Utterance(TypedDict):
    speaker: str
    text: str


class UtteranceRecord(Utterance):
    """An utterance inside Duologue. Files and the API show only `Utterance`, and name it by its index."""

    key: str  # unique in its dialogue and stable across revisions; comments and flags refer to it
    seconds: float | None  # of typing, or None if it was not typed in a room
    pasted: float | None  # the share of its characters
    citations: NotRequired[list[Span]]  # its author's, until a revision is submitted and stores them as a label
    written_by: NotRequired[str]  # absent if a person wrote it
    rejected_text: NotRequired[str]  # the model's other candidate
    rhythm: NotRequired[float]  # the coefficient of variation of the intervals between keystrokes


def build_utterance_records(
    utterances: Sequence[Utterance],
    keys: Sequence[str] | None = None,
    composition: Sequence[Mapping[str, Any]] | None = None,
) -> list[UtteranceRecord]:
    """Without `keys`, each key is the index. `composition` is as `get_composition` returns it."""
    records = [
        UtteranceRecord(
            speaker=utterance["speaker"],
            text=utterance["text"],
            key=keys[index] if keys else str(index),
            seconds=composition[index]["seconds"] if composition else None,
            pasted=composition[index]["pasted"] if composition else None,
        )
        for index, utterance in enumerate(utterances)
    ]
    for record, values in zip(records, composition or (), strict=False):
        record.update({key: values[key] for key in _OPTIONAL_KEYS if key in values})  # type: ignore[typeddict-item]
    return records


def get_composition(records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """How each utterance was written."""
    return [
        {"seconds": record.get("seconds"), "pasted": record.get("pasted")}
        | {key: record[key] for key in _OPTIONAL_KEYS if key in record}
        for record in records
    ]


def count_writers(records: Iterable[Mapping[str, Any]]) -> dict[str, int] | None:
    """None if people wrote every utterance."""
    counts = Counter(record.get("written_by", HUMAN) for record in records)
    return {writer: counts[writer] for writer in WRITERS} if counts.keys() - {HUMAN} else None


def replace_text(record: UtteranceRecord, text: str) -> UtteranceRecord:
    """Applies a person's edit."""
    if text == record["text"]:
        return record
    return record | {"text": text, "written_by": MODEL_EDITED} if "written_by" in record else record | {"text": text}


def get_text_error(text: str) -> Literal["malformed", "too_long", "blank"] | None:
    """Validate an utterance or scenario. Rooms, rework and deliveries all use this check."""
    if "\0" in text:
        return "malformed"
    if len(text) > MAX_TEXT_LENGTH:
        return "too_long"
    return None if fold_text(text).strip() else "blank"


def anonymize_speakers(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Replaces speakers' names, which may be real ones, by A, B, C ... in order of appearance."""
    speakers = list(dict.fromkeys(utterance["speaker"] for utterance in utterances))
    if set(speakers) <= {"A", "B"}:
        return list(utterances)
    letters = {speaker: chr(ord("A") + min(index, 25)) for index, speaker in enumerate(speakers)}
    return [{"speaker": letters[utterance["speaker"]], "text": utterance["text"]} for utterance in utterances]


def merge_into_turns(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Joins consecutive utterances of one speaker."""
    return [
        {"speaker": speaker, "text": "\n".join(utterance["text"] for utterance in group)}
        for speaker, group in groupby(utterances, key=itemgetter("speaker"))
    ]
