"""The diff between two revisions."""

import uuid
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Indel

from corpus.models import Revision
from duologue.text.turns import UtteranceRecord

_MAX_COMPARED_PAIRS = 10**8  # of characters; only a delivery has longer utterances


class Change(NamedTuple):
    utterance_number: int | None  # the utterance's 1-based number in the new revision; None for the scenario
    speaker: str
    segments: list[tuple[str, str]]  # ("same" | "deleted" | "inserted", text)


def _align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, int, int, int, int]]:
    """Yields `(is_equal, old_start, old_end, new_start, new_end)` along a longest common subsequence."""
    for is_equal, group in groupby(Indel.opcodes(old, new), key=lambda opcode: opcode.tag == "equal"):
        opcodes = list(group)
        yield is_equal, opcodes[0].src_start, opcodes[-1].src_end, opcodes[0].dest_start, opcodes[-1].dest_end


def diff_revisions(old: Revision, new: Revision) -> Iterator[Change]:
    if old.scenario != new.scenario:
        yield Change(None, "", _diff_text(old.scenario, new.scenario))
    old_utterances = [(utterance["speaker"], utterance["text"]) for utterance in old.utterances]
    new_utterances = [(utterance["speaker"], utterance["text"]) for utterance in new.utterances]
    for is_equal, old_start, old_end, new_start, new_end in _align(old_utterances, new_utterances):
        if is_equal:
            continue
        pairs = zip_longest(old_utterances[old_start:old_end], new_utterances[new_start:new_end], fillvalue=("", ""))
        for offset, ((old_speaker, old_text), (new_speaker, new_text)) in enumerate(pairs):
            number = min(new_start + offset, new_end) + 1
            yield Change(number, new_speaker or old_speaker, _diff_text(old_text, new_text))


def carry_over_keys(old: Sequence[UtteranceRecord], new: Sequence[UtteranceRecord]) -> list[UtteranceRecord]:
    """Returns `new`, in which an unchanged or rewritten utterance has its key from `old`, and any other a new key."""
    keys = [uuid.uuid4().hex[:12] for _record in new]
    blocks = _align([record["text"] for record in old], [record["text"] for record in new])
    for _is_equal, old_start, old_end, new_start, new_end in blocks:
        for record, index in zip(old[old_start:old_end], range(new_start, new_end), strict=False):
            keys[index] = record["key"]
    return [record | {"key": key} for record, key in zip(new, keys, strict=True)]


def _diff_text(old: str, new: str) -> list[tuple[str, str]]:
    # In a rewrite, scattered matching characters would make the diff unreadable.
    if len(old) * len(new) > _MAX_COMPARED_PAIRS or Indel.normalized_similarity(old, new) < 0.5:
        segments = [("deleted", old), ("inserted", new)]
    else:
        segments = []
        for is_equal, old_start, old_end, new_start, new_end in _align(old, new):
            if is_equal:
                segments.append(("same", old[old_start:old_end]))
            else:
                segments += [("deleted", old[old_start:old_end]), ("inserted", new[new_start:new_end])]
    return [(operation, text) for operation, text in segments if text]
