"""Finds the pairs of articles that are the same story in a release: near-duplicates, and passages of one document."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, combinations, product

import numpy as np

from corpus.models import Article
from corpus.releases.contents import get_public_id
from duologue.text.minhash import SAME_STORY_THRESHOLD, compute_fingerprints, compute_jaccard_similarity, hash_shingles
from duologue.text.ngrams import Hashes, sort_distinct

_BAND_COUNT = 100
_MIN_SHARED_BANDS = 2  # misses a pair with overlap 0.5 once in 40,000 times, and one with 0.6 never in practice
_MAX_NEIGHBOURS = 40  # in one band's bucket; a larger cluster stays connected through the other bands


@dataclass(frozen=True)
class ArticleSplitInfo:
    digest: int
    public_id: str
    split: str
    official: bool
    document_id: str | None


class StoryMatcher:
    def __init__(self, article_ids: Collection[int], *, resplit: bool = False) -> None:
        self.articles: dict[int, ArticleSplitInfo] = {}
        self._texts: dict[int, str] = {}
        self._get_shingles = lru_cache(2048)(self._compute_shingles)
        ids_by_url: dict[str, list[int]] = defaultdict(list)
        fingerprint_batches = [compute_fingerprints([], _BAND_COUNT)]
        columns = (
            "id",
            "digest",
            "source_id",
            "assignment__split",
            "assignment__official",
            "url",
            "text",
            "document_id",
        )
        for batch in batched(sorted(article_ids), 1000):
            rows = list(Article.objects.filter(id__in=batch).order_by("id").values_list(*columns))
            for article_id, digest, source_id, split, official, url, text, document_id in rows:
                self.articles[article_id] = ArticleSplitInfo(
                    digest,
                    get_public_id(source_id, digest),
                    split if split and (official or not resplit) else "",
                    bool(official),
                    document_id,
                )
                if text.strip():
                    self._texts[article_id] = text
                elif url:
                    ids_by_url[url].append(article_id)
            fingerprint_batches.append(
                compute_fingerprints(
                    [hash_shingles(self._texts[row[0]]) for row in rows if row[0] in self._texts], _BAND_COUNT
                )
            )
        # Articles without text can be compared only by URL.
        same_url_pairs = [
            pair for url_ids in ids_by_url.values() for pair in combinations(url_ids[:_MAX_NEIGHBOURS], 2)
        ]
        self.candidates = (
            _find_candidate_pairs(np.concatenate(fingerprint_batches), np.array(list(self._texts), np.int64))
            + same_url_pairs
            + self._pair_passages()
        )

    def _pair_passages(self) -> list[tuple[int, int]]:
        """Pairs each passage with one of its document from each split, and with one that has no split yet."""
        ids_by_document = defaultdict(list)
        for article_id, article in self.articles.items():
            if article.document_id:
                ids_by_document[article.document_id].append(article_id)
        pairs = []
        for passage_ids in ids_by_document.values():
            ids_by_placement = {(self.articles[pk].split, self.articles[pk].official): pk for pk in passage_ids}
            pairs += [pair for pair in product(ids_by_placement.values(), passage_ids) if pair[0] != pair[1]]
        return pairs

    def summarize_documents(self, article_ids: Iterable[int]) -> dict[str, int]:
        """The manifest's count of the documents that `article_ids` are passages of, if there are any."""
        document_ids = {self.articles[article_id].document_id for article_id in article_ids} - {None}
        return {"documents": len(document_ids)} if document_ids else {}

    def _compute_shingles(self, article_id: int) -> Hashes:
        return hash_shingles(self._texts[article_id])

    def is_same_story(self, first_id: int, second_id: int) -> bool:
        """Verifies a pair from `candidates` by its exact overlap. A pair without text already matched by URL."""
        document_id = self.articles[first_id].document_id
        return (
            (document_id is not None and document_id == self.articles[second_id].document_id)
            or first_id not in self._texts
            or compute_jaccard_similarity(self._get_shingles(first_id), self._get_shingles(second_id))
            >= SAME_STORY_THRESHOLD
        )


def _find_candidate_pairs(signatures: np.ndarray, article_ids: np.ndarray) -> list[tuple[int, int]]:
    pair_codes = [np.empty(0, np.int64)]
    for band in range(_BAND_COUNT):
        order = np.argsort(signatures[:, band], kind="stable")
        keys = signatures[order, band]
        indices = np.arange(len(order))
        for offset in range(1, _MAX_NEIGHBOURS + 1):
            indices = indices[indices + offset < len(keys)]
            indices = indices[keys[indices] == keys[indices + offset]]
            if not len(indices):
                break
            pair_codes.append(order[indices] * len(article_ids) + order[indices + offset])
        if band % 10 == 9:
            pair_codes = [sort_distinct(np.concatenate(pair_codes))]
    left, right = np.divmod(pair_codes[0], max(len(article_ids), 1))
    is_candidate = np.zeros(len(left), bool)
    for start in range(0, len(left), 100_000):
        chunk = slice(start, start + 100_000)
        is_candidate[chunk] = (signatures[left[chunk]] == signatures[right[chunk]]).sum(axis=1) >= _MIN_SHARED_BANDS
    return list(zip(article_ids[left[is_candidate]].tolist(), article_ids[right[is_candidate]].tolist(), strict=True))
