"""The citations that authors, reviewers and imported corpora give. Each outranks the automatic one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import orjson
from django.db.models import F

from corpus.models import CitationLabels, CitationSource, Dialogue
from duologue.database import insert_rows
from duologue.text.units import Span

type Labels = dict[str, tuple[str, list[Span]]]  # utterance key -> source and citations


def get_labels(dialogue_id: int) -> Labels:
    return CitationLabels.objects.filter(dialogue=dialogue_id).values_list("labels", flat=True).first() or {}


def _save_labels(dialogue: Dialogue, labels: Labels) -> None:
    if not CitationLabels.objects.filter(dialogue=dialogue).update(labels=labels, version=F("version") + 1):
        CitationLabels.objects.create(dialogue=dialogue, project_id=dialogue.project_id, labels=labels)


def set_citations(dialogue: Dialogue, citations_by_key: Mapping[str, Sequence[Span]], source: CitationSource) -> None:
    """The caller holds the project's lock."""
    if citations_by_key:
        new_labels = {key: (source.value, list(spans)) for key, spans in citations_by_key.items()}
        _save_labels(dialogue, get_labels(dialogue.pk) | new_labels)


def remove_citations(dialogue: Dialogue, keys: Collection[str]) -> None:
    """The caller holds the project's lock."""
    labels = get_labels(dialogue.pk) if keys else {}
    if labels.keys() & keys:
        _save_labels(dialogue, {key: label for key, label in labels.items() if key not in keys})


def relocate_spans(spans: Iterable[Span], old_text: str, new_text: str) -> list[Span] | None:
    """Returns where `new_text` has the same sentences, or None if it lacks one."""
    if old_text == new_text:
        return list(spans)
    sentences = [old_text[start:end] for start, end in spans]
    starts = [new_text.find(sentence) for sentence in sentences]
    return None if -1 in starts else [(start, start + len(text)) for start, text in zip(starts, sentences, strict=True)]


def relocate_labels(dialogue: Dialogue, old_text: str, new_text: str) -> None:
    """For a dialogue whose article is replaced. The caller holds the project's lock."""
    if labels := get_labels(dialogue.pk):
        moved = {key: (source, relocate_spans(spans, old_text, new_text)) for key, (source, spans) in labels.items()}
        _save_labels(dialogue, {key: (source, spans) for key, (source, spans) in moved.items() if spans is not None})


def dump_source_labels(citations_by_index: Mapping[int, Any]) -> str:
    labels = {str(index): (CitationSource.SOURCE.value, spans) for index, spans in citations_by_index.items()}
    return orjson.dumps(labels).decode() if labels else ""


def insert_source_labels(project_id: int, labels_by_dialogue: Iterable[tuple[int, str]]) -> None:
    """Takes the results of `dump_source_labels`. An utterance that has a label keeps it."""
    rows = [(dialogue_id, project_id, labels) for dialogue_id, labels in labels_by_dialogue if labels]
    stored = dict(
        CitationLabels.objects.filter(dialogue__in=[row[0] for row in rows]).values_list("dialogue", "labels")
    )
    insert_rows(CitationLabels, ("dialogue_id", "project_id", "labels"), [row for row in rows if row[0] not in stored])
    for dialogue_id, _project_id, labels in rows:
        if dialogue_id in stored and (merged := orjson.loads(labels) | stored[dialogue_id]) != stored[dialogue_id]:
            _save_labels(Dialogue(pk=dialogue_id, project_id=project_id), merged)
