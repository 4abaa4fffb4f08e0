"""The searchable collections. A text's key combines its row's id and version, so no index entry goes stale."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import orjson
from django.db.models import Count, F, QuerySet, Sum
from django.db.models.expressions import Combinable
from numpy.typing import NDArray

from corpus.dialogues.queries import get_current_revisions
from corpus.models import Article, Dialogue, Segment
from corpus.search.query import NORMALIZATION_VERSION, normalize_text
from duologue.arrays import fetch_int_column
from duologue.text.units import get_fold_signature

type Keys = NDArray[np.int64]

VERSIONS_PER_ROW = 2**15

_READ_BATCH_SIZE = 500


def get_index_signature() -> str:
    return f"{get_fold_signature()} search-{NORMALIZATION_VERSION}"


@dataclass(frozen=True)
class SearchCollection:
    name: str
    model: Any
    version_column: str  # incremented when a row's text changes
    read_texts: Callable[[Sequence[int]], Iterable[tuple[int, int, str]]]  # ids -> id, version, text

    def get_segments(self, project_id: int) -> QuerySet[Segment]:
        return Segment.objects.filter(project=project_id, collection=self.name, fold_signature=get_index_signature())

    @property
    def key_expression(self) -> Combinable:
        return F("id") * VERSIONS_PER_ROW + F(self.version_column)

    def find_unindexed_keys(self, project_id: int, indexed: KeySet) -> Keys:
        """The keys not in `indexed`, ascending. Reads only new and changed rows if a count shows that suffices."""
        rows = self.model.objects.filter(project=project_id)
        indexed_ids = indexed.get_ids()
        newest_keys = fetch_int_column(rows.filter(id__gt=indexed_ids.max(initial=0)), self.key_expression)
        # The sum tells a deleted row and a late one apart from no change, which a count alone cannot.
        expected_ids = np.concatenate([indexed_ids, newest_keys // VERSIONS_PER_ROW])
        if rows.aggregate(count=Count("*"), sum=Sum("id", default=0)) == {
            "count": len(expected_ids),
            "sum": int(expected_ids.sum()),  # PostgreSQL returns a Decimal, which cannot compare with a NumPy integer
        }:
            changed_rows = rows.filter(**{f"{self.version_column}__gt": 1})
            keys = np.union1d(newest_keys, fetch_int_column(changed_rows, self.key_expression))
        else:  # a row was deleted, or committed after one with a higher id had been indexed
            keys = np.sort(fetch_int_column(rows, self.key_expression))
        return keys[~indexed.contains(keys)]

    def iter_texts(self, keys: Keys) -> Iterator[tuple[int, str]]:
        """Yields the current key and normalized text of each row in `keys`."""
        for ids in batched((keys // VERSIONS_PER_ROW).tolist(), _READ_BATCH_SIZE):
            for row_id, version, text in self.read_texts(ids):
                yield row_id * VERSIONS_PER_ROW + version, normalize_text(text)


def _read_article_texts(ids: Sequence[int]) -> Iterator[tuple[int, int, str]]:
    rows = Article.objects.filter(id__in=ids).values_list("id", "edition", "title", "text")
    for row_id, edition, title, text in rows:
        yield row_id, edition, f"{title}\n{text}"


def _read_dialogue_texts(ids: Sequence[int]) -> Iterator[tuple[int, int, str]]:
    rows = get_current_revisions().filter(dialogue__in=ids).values_list("dialogue", "number", "scenario", "transcript")
    for row_id, number, scenario, transcript in rows:
        yield row_id, number, "\n".join([scenario, *(utterance["text"] for utterance in orjson.loads(transcript))])


ARTICLE_COLLECTION = SearchCollection("articles", Article, "edition", _read_article_texts)
DIALOGUE_COLLECTION = SearchCollection("dialogues", Dialogue, "revision_number", _read_dialogue_texts)
SEARCH_COLLECTIONS = (ARTICLE_COLLECTION, DIALOGUE_COLLECTION)


def concatenate_keys(arrays: Iterable[Keys]) -> Keys:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


class KeySet:
    """An array of keys indexed by row id, which is much faster than a search. Keeps each row's latest version."""

    def __init__(self, keys: Keys) -> None:
        ids = keys // VERSIONS_PER_ROW
        self._min_id = ids.min() if len(ids) else 0
        self._key_by_offset = np.full(ids.max(initial=0) - self._min_id + 1, -1)
        np.maximum.at(self._key_by_offset, ids - self._min_id, keys)

    def get_ids(self) -> Keys:
        return np.flatnonzero(self._key_by_offset >= 0) + self._min_id

    def contains(self, keys: Keys) -> NDArray[np.bool_]:
        return self._key_by_offset.take(keys // VERSIONS_PER_ROW - self._min_id, mode="clip") == keys
