"""Loads the cached per-article counts of the selected dialogues, and computes and stores the missing ones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import pairwise

import numpy as np
import orjson
from django.db.models import Value
from django.utils.translation import gettext_noop
from numpy.typing import NDArray

from corpus.dialogues.grounding import ground_missing_revisions, load_groundings
from corpus.dialogues.queries import get_current_revisions
from corpus.digests import compute_digest
from corpus.models import Article, ArticleCounts, CitationLabels, Revision
from corpus.reports import counting
from corpus.reports.dialogue_selection import DialogueSelection
from corpus.reports.vocabulary import VocabularyCounter
from duologue.accounts.models import Project
from duologue.arrays import fetch_blobs, fetch_grouped_int_columns, fetch_int_column
from duologue.database import InArray, insert_rows
from duologue.processes import map_in_processes
from duologue.text.grounding import get_grounding_signature
from duologue.text.units import get_fold_signature
from duologue.text.words import get_tokenizer_signature
from duologue.tracker import Tracker

_DIALOGUES_PER_BATCH = 600
_PROCESS_POOL_THRESHOLD = 3_000  # dialogues; starting a process takes nearly a second


@dataclass(frozen=True)
class DialogueCounts:
    selection: DialogueSelection
    rows: NDArray[np.int32]  # one per dialogue in `selection`
    sums: NDArray[np.int64]  # over all articles
    cache_keys: tuple[int, ...]


def _load_vocabularies(cache_keys: Collection[int]) -> list[bytes]:
    rows = ArticleCounts.objects.filter(InArray("key", list(cache_keys)))
    return [blob for _key, blob in fetch_blobs(rows, "key", "vocabulary")] if cache_keys else []


vocabulary_counter = VocabularyCounter(_load_vocabularies)


class CountsLoader:
    def __init__(self, project: Project, selection: DialogueSelection) -> None:
        self._project_id = project.pk
        self._language = project.language
        self._selection = selection
        boundaries = [*np.flatnonzero(np.diff(selection.articles, prepend=-1)).tolist(), len(selection.articles)]
        self._cache_keys = _compute_cache_keys(project, selection, boundaries)
        self._blobs_by_key: dict[int, bytes] = dict(
            fetch_blobs(ArticleCounts.objects.filter(InArray("key", self._cache_keys)), "key", "numbers")
        )
        self._missing_spans = {
            key: slice(boundaries[index], boundaries[index + 1])
            for index, key in enumerate(self._cache_keys)
            if key not in self._blobs_by_key
        }

    @property
    def uncached_count(self) -> int:
        return sum(span.stop - span.start for span in self._missing_spans.values())

    def get_counts(self, tracker: Tracker) -> DialogueCounts:
        if self._missing_spans:
            self._count_missing(tracker)
        article_blobs = [self._blobs_by_key[key] for key in self._cache_keys]
        sums_size = 4 * counting.SUMS_WIDTH
        sums = np.frombuffer(b"".join([blob[:sums_size] for blob in article_blobs]), "<i4").reshape(
            -1, counting.SUMS_WIDTH
        )
        rows = np.frombuffer(b"".join([blob[sums_size:] for blob in article_blobs]), "<i4").reshape(
            -1, counting.ROW_WIDTH
        )
        return DialogueCounts(self._selection, rows, sums.sum(axis=0, dtype=np.int64), tuple(self._cache_keys))

    def _count_missing(self, tracker: Tracker) -> None:
        total_count = self.uncached_count
        done_count = 0
        dialogue_ids = np.concatenate([self._selection.dialogues[span] for span in self._missing_spans.values()])
        revisions = get_current_revisions().filter(InArray("dialogue", dialogue_ids.tolist()))
        ground_missing_revisions(revisions, self._project_id, tracker)
        batches = list(self._iter_batches())
        results = map_in_processes(
            partial(counting.count_articles, language=self._language),
            (_load_articles(self._selection, list(batch.values())) for batch in batches),
            is_parallel=total_count > _PROCESS_POOL_THRESHOLD,
        )
        for batch, blobs in zip(batches, results, strict=True):
            self._blobs_by_key |= {key: pair[0] for key, pair in zip(batch, blobs, strict=True)}
            with tracker.write_transaction():
                rows = [
                    (key, int(self._selection.articles[span.start]), *pair)
                    for (key, span), pair in zip(batch.items(), blobs, strict=True)
                ]
                insert_rows(ArticleCounts, ("key", "article_id", "numbers", "vocabulary"), rows, skip_conflicts=True)
            done_count += sum(span.stop - span.start for span in batch.values())
            tracker.report(gettext_noop("Counting"), done_count, total_count)
        self._missing_spans = {}

    def _iter_batches(self) -> Iterator[dict[int, slice]]:
        batch = {}
        size = 0
        for key, span in self._missing_spans.items():
            batch[key] = span
            size += span.stop - span.start
            if size >= _DIALOGUES_PER_BATCH:
                yield batch
                batch = {}
                size = 0
        if batch:
            yield batch


def _compute_cache_keys(project: Project, selection: DialogueSelection, boundaries: list[int]) -> list[int]:
    """Returns each article's cache key: a digest of all inputs of its counts. `boundaries` delimit its dialogues."""
    textless_ids = fetch_int_column(project.articles.filter(status=Article.Status.IMPORTED, length=0), "id")
    method_digest = compute_digest(
        f"{counting.VERSION} {get_tokenizer_signature(project.language)} {get_fold_signature()} "
        + get_grounding_signature()
    )
    columns = (
        method_digest,
        selection.articles,
        np.isin(selection.articles, textless_ids),
        selection.dialogues,
        selection.revision_numbers,
        _get_label_versions(project, selection),
    )
    packed = np.column_stack(np.broadcast_arrays(*columns)).astype("<i8").tobytes()
    row_size = 8 * len(columns)
    digests = b"".join(
        [sha256(packed[row_size * start : row_size * stop]).digest() for start, stop in pairwise(boundaries)]
    )
    return np.frombuffer(digests, "<i8")[::4].tolist()


def _get_label_versions(project: Project, selection: DialogueSelection) -> NDArray[np.int64]:
    """0 for a dialogue without labels."""
    labelled = fetch_grouped_int_columns(
        CitationLabels.objects.filter(project=project), Value(""), "dialogue", "version"
    )
    return selection.look_up(*labelled.get("", np.zeros(0, np.int64)).reshape(-1, 2).T)


def _load_articles(selection: DialogueSelection, spans: list[slice]) -> list[counting.ArticleDialogues]:
    article_ids = selection.articles[[span.start for span in spans]].tolist()
    article_rows = Article.objects.filter(id__in=article_ids).values_list("id", "digest", "text")
    articles = {article_id: (digest, text) for article_id, digest, text in article_rows}
    groups = [
        list(zip(selection.dialogues[span].tolist(), selection.revision_numbers[span].tolist(), strict=True))
        for span in spans
    ]
    revisions = Revision.objects.filter(
        InArray("dialogue", [dialogue_id for group in groups for dialogue_id, _number in group])
    )
    rows = {row[:2]: row[2:] for row in revisions.values_list("dialogue", "number", "id", "transcript")}
    groundings = load_groundings([rows[revision][0] for group in groups for revision in group])
    return [
        counting.ArticleDialogues(
            *articles[article_id],
            [rows[revision][1] for revision in group],
            [orjson.dumps(groundings.get(rows[revision][0], [])).decode() for revision in group],
        )
        for article_id, group in zip(article_ids, groups, strict=True)
    ]
