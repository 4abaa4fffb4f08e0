"""Finds a new dialogue's closest near-duplicate in its project."""

import threading
from collections.abc import Sequence

import numpy as np

from corpus.models import Revision, Sketch
from duologue.text.minhash import (
    BAND_COUNT,
    compute_fingerprints,
    compute_jaccard_similarity,
    get_min_matching_bands,
    hash_shingles,
)
from duologue.text.ngrams import Hashes
from duologue.text.turns import Utterance

_MAX_CANDIDATES = 8
_COLUMNS = ("revision", "dialogue", "fingerprint")


def join_utterances(utterances: Sequence[Utterance]) -> str:
    return "".join([utterance["text"] for utterance in utterances])


def compute_dialogue_shingles(utterances: Sequence[Utterance]) -> Hashes:
    return hash_shingles(join_utterances(utterances))


class _SketchCache:
    """An in-process cache of a project's sketches. `refresh` loads the new rows before each use."""

    def __init__(self) -> None:
        self.ids: list[tuple[int, int]] = []  # revision id, dialogue id
        self._fingerprints = np.empty((BAND_COUNT, 1024), "<u4")

    def refresh(self, project_id: int) -> None:
        sketches = Sketch.objects.filter(project=project_id).order_by("revision")
        rows = []
        step = 1
        while self.ids:
            rows = list(sketches.filter(revision__gte=self.ids[-1][0]).values_list(*_COLUMNS))
            if rows and (*rows[0][:2], bytes(rows[0][2])) == (*self.ids[-1], self.get_sketch(len(self.ids) - 1)):
                del rows[0]
                break
            del self.ids[-step:]  # cached in a rolled-back transaction, or undone
            step *= 2
        else:
            rows = list(sketches.values_list(*_COLUMNS))
        cached_count = len(self.ids)
        total_count = cached_count + len(rows)
        if total_count > self._fingerprints.shape[1]:
            self._fingerprints = np.hstack([self._fingerprints, np.empty((BAND_COUNT, total_count), "<u4")])
        self._fingerprints[:, cached_count:total_count] = (
            np.frombuffer(b"".join(row[2] for row in rows), "<u4").reshape(-1, BAND_COUNT).T
        )
        self.ids += [row[:2] for row in rows]

    def get_sketch(self, index: int) -> bytes:
        return self._fingerprints[:, index].tobytes()

    def count_matching_bands(self, sketch: bytes) -> np.ndarray:
        return (self._fingerprints[:, : len(self.ids)] == np.frombuffer(sketch, "<u4")[:, None]).sum(
            axis=0, dtype=np.int8
        )


_cache_by_project: dict[int, _SketchCache] = {}
_lock = threading.Lock()


class NearDuplicateSearch:
    """Remembers each comparison, so that a search can run before a transaction and be repeated cheaply inside it."""

    def __init__(self, project_id: int, utterances: Sequence[Utterance]) -> None:
        self._project_id = project_id
        self._shingles = compute_dialogue_shingles(utterances)
        self._overlaps: dict[tuple[int, bytes], float] = {}  # a rollback can reuse an id, so the sketch is in the key
        self.sketch = compute_fingerprints([self._shingles]).tobytes()

    def find_closest(self, excluded_dialogue_id: int | None, *, threshold: float) -> tuple[int, float] | None:
        """Returns the id and overlap of the most similar other dialogue, or None below `threshold`."""
        with _lock:
            cache = _cache_by_project.setdefault(self._project_id, _SketchCache())
            cache.refresh(self._project_id)
            band_counts = cache.count_matching_bands(self.sketch)
            indexes = np.flatnonzero(band_counts >= get_min_matching_bands(threshold))
            ranked_indexes = indexes[np.argsort(-band_counts[indexes], kind="stable")][:100]
            candidates = [(*cache.ids[index], cache.get_sketch(index)) for index in map(int, ranked_indexes)]
        candidates = [candidate for candidate in candidates if candidate[1] != excluded_dialogue_id]
        overlaps = [
            (dialogue_id, self._get_overlap(revision_id, sketch))
            for revision_id, dialogue_id, sketch in sorted(candidates[:_MAX_CANDIDATES])
        ]
        return max((pair for pair in overlaps if pair[1] >= threshold), key=lambda pair: pair[1], default=None)

    def _get_overlap(self, revision_id: int, sketch: bytes) -> float:
        if (revision_id, sketch) not in self._overlaps:
            revision = Revision.objects.filter(id=revision_id).only("transcript").first()  # an undo may have deleted it
            shingles = compute_dialogue_shingles(revision.utterances if revision else [])
            self._overlaps[revision_id, sketch] = compute_jaccard_similarity(self._shingles, shingles)
        return self._overlaps[revision_id, sketch]
