"""Detects a project's dialogues in a release that is imported back into that project."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import batched

import orjson
from django.db.models import QuerySet
from django.db.models.functions import Right

from corpus.dialogues.transcripts import hash_transcript
from corpus.models import Dialogue, ImportedCorpus, Revision
from duologue.database import InArray
from duologue.text.personal_data import MASK

_NAME_SUFFIX = re.compile(r"(-[0-9a-f]{16})+$")  # appended by an import on a name collision
_SUFFIX_LENGTH = 17
_NAMES_PER_QUERY = 10_000


class CopyDetector:
    """A copy has the text of a revision of `originals`, or the same name and a masked form of that text."""

    def __init__(self, originals: QuerySet[Dialogue]) -> None:
        self._hashes: set[int] = set()
        self._transcripts: dict[str, list[str]] = defaultdict(list)
        for name, transcript in Revision.objects.filter(dialogue__in=originals).values_list(
            "dialogue__name", "transcript"
        ):
            self._hashes.add(hash_transcript(transcript))
            self._transcripts[_NAME_SUFFIX.sub("", name)].append(transcript)

    def is_copy(self, name: str, transcript: str) -> bool:
        if not self._hashes:
            return False
        originals = self._transcripts.get(_NAME_SUFFIX.sub("", name), [])
        return hash_transcript(transcript) in self._hashes or any(
            _matches_masked(transcript, original) for original in originals
        )


def _matches_masked(transcript: str, original: str) -> bool:
    masked_texts = [utterance["text"] for utterance in orjson.loads(transcript)]
    original_texts = [utterance["text"] for utterance in orjson.loads(original)]
    return len(masked_texts) == len(original_texts) and all(
        _contains_in_order(original_text, masked_text.split(MASK))
        if MASK in masked_text
        else masked_text == original_text
        for masked_text, original_text in zip(masked_texts, original_texts, strict=True)
    )


def _contains_in_order(text: str, substrings: Iterable[str]) -> bool:
    position = 0
    for substring in substrings:
        position = text.find(substring, position)
        if position < 0:
            return False
        position += len(substring)
    return True


def find_imported_copies(project_id: int, originals: QuerySet[Dialogue]) -> list[int]:
    """Returns the ids of imported dialogues outside `originals` that match one of them by name and text."""
    if not (ImportedCorpus.objects.filter(project=project_id).exists() and originals.exists()):
        return []
    names = {_NAME_SUFFIX.sub("", name) for name in originals.values_list("name", flat=True)}
    imported = Dialogue.objects.filter(project=project_id, origin=Dialogue.Origin.CORPUS).exclude(id__in=originals)
    # Callers hold the project's lock, so only possible namesakes are read.
    suffixed = imported.alias(suffix=Right("name", _SUFFIX_LENGTH)).filter(suffix__startswith="-")
    querysets = [suffixed, *(imported.filter(name__in=batch) for batch in batched(names, _NAMES_PER_QUERY))]
    namesakes = {
        dialogue_id: name
        for queryset in querysets
        for dialogue_id, name in queryset.values_list("id", "name")
        if _NAME_SUFFIX.sub("", name) in names
    }
    if not namesakes:
        return []
    detector = CopyDetector(originals)
    transcripts = Revision.objects.filter(InArray("dialogue", list(namesakes)), number=1).order_by("dialogue")
    return [
        dialogue_id
        for dialogue_id, transcript in transcripts.values_list("dialogue", "transcript")
        if detector.is_copy(namesakes[dialogue_id], transcript)
    ]
