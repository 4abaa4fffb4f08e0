"""A job that adds new texts to the search index. Until it has run, a search scans them."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
from django.db.models import Max, Q, Sum
from django.utils import timezone
from django.utils.translation import gettext_noop

from corpus.jobs import INDEX_TEXTS
from corpus.models import Posting, Segment
from corpus.search.text_collections import (
    SEARCH_COLLECTIONS,
    VERSIONS_PER_ROW,
    Keys,
    KeySet,
    SearchCollection,
    concatenate_keys,
    get_index_signature,
)
from duologue.accounts.models import Project
from duologue.database import insert_rows
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.text.postings import build_postings, compute_text_offsets
from duologue.tracker import Tracker

MIN_TEXTS_PER_JOB = 200  # texts
SEGMENT_CHARACTERS = 2_000_000  # written in one transaction, which blocks rooms on SQLite

_RETRY_DELAY = timedelta(minutes=10)

_last_checked: dict[tuple[str, int], tuple[int, int]] = {}  # the version sum and the highest id


def queue_indexing() -> None:
    """Runs periodically. A project's version sum grows with each new text, and is far cheaper than listing keys."""
    for collection in SEARCH_COLLECTIONS:
        version_sums = collection.model.objects.values_list("project").annotate(
            Sum(collection.version_column), Max("id")
        )
        for project_id, version_sum, max_id in version_sums:
            last_sum, last_id = _last_checked.get((collection.name, project_id), (0, 0))
            if 0 <= version_sum - last_sum < MIN_TEXTS_PER_JOB and max_id - last_id < MIN_TEXTS_PER_JOB:
                continue
            if len(_find_unindexed_keys(collection, project_id)) < MIN_TEXTS_PER_JOB:
                _last_checked[collection.name, project_id] = (version_sum, max_id)
                continue
            recently_failed = Q(state=Job.State.FAILED, finished_at__gt=timezone.now() - _RETRY_DELAY)
            jobs = Job.objects.filter(project=project_id, kind=INDEX_TEXTS.name)
            if not jobs.filter(Q(state__in=Job.ACTIVE) | recently_failed).exists():
                enqueue_job(INDEX_TEXTS, project=Project.objects.get(pk=project_id), user=None)


def index_texts(project: Project, tracker: Tracker) -> int:
    with tracker.write_transaction():
        Segment.objects.filter(project=project).exclude(fold_signature=get_index_signature()).delete()
    return sum(_index_collection(collection, project.pk, tracker) for collection in SEARCH_COLLECTIONS)


def drop_segments(project_id: int, collection_name: str, row_ids: Sequence[int]) -> None:
    """Deletes the segments that index any of `row_ids`. A later job indexes their other texts again."""
    segments = Segment.objects.filter(project=project_id, collection=collection_name)
    stale_ids = [
        segment_id
        for segment_id, keys in segments.values_list("id", "keys")
        if np.isin(np.frombuffer(keys, "<i8") // VERSIONS_PER_ROW, row_ids).any()
    ]
    segments.filter(id__in=stale_ids).delete()


def _find_unindexed_keys(collection: SearchCollection, project_id: int, *, ignored_segments: Q | None = None) -> Keys:
    key_blobs = collection.get_segments(project_id).exclude(ignored_segments or Q()).values_list("keys", flat=True)
    return collection.find_unindexed_keys(
        project_id, KeySet(concatenate_keys(np.frombuffer(blob, "<i8") for blob in key_blobs))
    )


def _index_collection(collection: SearchCollection, project_id: int, tracker: Tracker) -> int:
    """Rewrites any partial segment together with the new texts, so that small segments do not accumulate."""
    new_text_count = len(_find_unindexed_keys(collection, project_id))
    if not new_text_count:
        return 0
    partial_ids = collection.get_segments(project_id).filter(is_full=False).values_list("id", flat=True)
    replaced_segments = Q(id__in=list(partial_ids))
    keys = _find_unindexed_keys(collection, project_id, ignored_segments=replaced_segments)
    texts: dict[int, str] = {}
    character_count = 0
    for processed_count, (key, text) in enumerate(collection.iter_texts(keys), 1):
        texts[key] = text
        character_count += len(text) + 1
        is_full = character_count >= SEGMENT_CHARACTERS
        if is_full or processed_count == len(keys):
            tracker.report(gettext_noop("Indexing texts for search"), processed_count, len(keys))
            segment = Segment(
                project_id=project_id, collection=collection.name, is_full=is_full, fold_signature=get_index_signature()
            )
            _write_segment(segment, texts, replaced_segments, tracker)
            texts = {}
            character_count = 0
    return new_text_count


def _write_segment(segment: Segment, texts: dict[int, str], replaced_segments: Q, tracker: Tracker) -> None:
    ordered_texts = list(texts.values())
    segment.keys = np.array(list(texts), "<i8").tobytes()
    segment.starts = compute_text_offsets(ordered_texts).astype("<u4").tobytes()
    rows = list(build_postings(ordered_texts))
    with tracker.write_transaction():
        Segment.objects.filter(replaced_segments).delete()
        segment.save()
        insert_rows(Posting, ("segment_id", "symbol", "positions"), [(segment.pk, *row) for row in rows])
