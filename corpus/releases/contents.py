"""A release's contents: a snapshot of the accepted revisions, and their masked texts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

from django.db.models import QuerySet

from corpus.dialogues.queries import get_accepted_revisions
from corpus.dialogues.transcripts import hash_transcript, publish_transcript
from corpus.models import Flag, Revision
from corpus.models.dialogues import get_utterance_index
from corpus.reports.dialogue_selection import DialogueSelection, build_selection
from duologue.accounts.models import Project
from duologue.database import InArray, map_in_database_processes
from duologue.text.personal_data import mask_spans

_BATCH_SIZE = 1000


class ReleaseEntry(NamedTuple):
    revision_id: int
    article_id: int
    dialogue_id: int
    revision_number: int
    topic: str
    name: str
    utterance_count: int


def snapshot_entries(project: Project, dialogue_ids: Sequence[int] | None = None) -> list[ReleaseEntry]:
    """Reads the accepted revisions in one statement, so that a concurrent verdict is never partly included."""
    revisions = get_accepted_revisions(project)
    return read_entries(revisions if dialogue_ids is None else revisions.filter(InArray("dialogue", dialogue_ids)))


def read_entries(revisions: QuerySet[Revision]) -> list[ReleaseEntry]:
    columns = (
        "dialogue__article",
        "dialogue",
        "number",
        "dialogue__topic",
        "dialogue__name",
        "dialogue__utterance_count",
    )
    return sorted(map(ReleaseEntry._make, revisions.values_list("id", *columns)), key=lambda entry: entry.dialogue_id)


def select_entries(entries: Iterable[ReleaseEntry]) -> DialogueSelection:
    by_topic = defaultdict[str, list[int]](list)
    for entry in entries:
        by_topic[entry.topic] += entry.article_id, entry.dialogue_id, entry.revision_number
    return build_selection(by_topic)


def get_public_id(source_id: str, digest: int) -> str:
    return source_id or f"{digest:016x}"


def load_masked_transcripts(entries: Sequence[ReleaseEntry]) -> Iterator[dict[str, str]]:
    """Yields each entry's scenario and utterances (as JSON), with personal data masked unless a reviewer cleared it."""
    for batch in batched(entries, _BATCH_SIZE):
        revision_ids = [entry.revision_id for entry in batch]
        revisions = Revision.objects.filter(InArray("id", revision_ids)).values_list("id", "scenario", "transcript")
        texts_by_revision = {row[0]: row[1:] for row in revisions}
        spans_by_revision: dict[int, dict[int | None, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        flag_columns = ("revision", "revision__utterance_keys", "kind", "details")
        uncleared_flags = Flag.objects.filter(InArray("revision", revision_ids), cleared_by=None).order_by()
        for revision_id, keys, kind, details in uncleared_flags.values_list(*flag_columns):
            if kind == Flag.Kind.PERSONAL_DATA:
                index = get_utterance_index(keys, details["key"])
                spans_by_revision[revision_id][index].append((details["start"], details["end"]))
        for revision_id in revision_ids:
            scenario, transcript = texts_by_revision[revision_id]
            masked_spans = spans_by_revision.get(revision_id, {})
            yield {
                "scenario": mask_spans(scenario, masked_spans.get(None, [])),
                "utterances": publish_transcript(transcript, masked_spans),
            }


def _hash_batch(entries: Sequence[ReleaseEntry]) -> list[int]:
    return [hash_transcript(texts["utterances"]) for texts in load_masked_transcripts(entries)]


def hash_masked_transcripts(entries: Sequence[ReleaseEntry]) -> list[int]:
    return list(
        chain.from_iterable(map_in_database_processes(_hash_batch, batched(entries, _BATCH_SIZE), len(entries)))
    )
