"""Finds the rows whose text contains every word and quoted phrase of a query, ignoring case, width and script."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from django.db.models import QuerySet

from corpus.search.matching import WordMatches, match_words
from corpus.search.query import build_term_pattern, join_terms, parse_terms
from corpus.search.text_collections import VERSIONS_PER_ROW, Keys, KeySet, SearchCollection, concatenate_keys
from duologue.arrays import IntArray, fetch_blobs, fetch_grouped_int_columns, fetch_int_column
from duologue.database import InArray, disable_sequential_scans
from duologue.text.postings import find_texts_containing
from duologue.text.units import fold_text, get_source_indexes

_ID_FILTER_DIVISOR = 25  # filter by id if at most one indexed row in this many is a candidate
_SNIPPET_CHARACTERS_BEFORE = 40
_SNIPPET_CHARACTERS_AFTER = 80


class TextSearch:
    def __init__(self, collection: SearchCollection, project_id: int, query: str) -> None:
        self._collection = collection
        self._project_id = project_id
        self._words = parse_terms(query)
        self._phrase = join_terms(self._words)
        self._result_keys: list[Keys] = []
        segments = collection.get_segments(project_id)
        while True:
            keys = {segment: np.frombuffer(blob, "<i8") for segment, blob in fetch_blobs(segments, "id", "keys")}
            start_blobs = fetch_blobs(segments.filter(id__in=keys), "id", "starts")
            starts = {segment: np.frombuffer(blob, "<u4") for segment, blob in start_blobs}
            matches = match_words(self._words, list(starts))
            if keys.keys() <= set(segments.values_list("id", flat=True)):
                break  # otherwise a job replaced a segment during the read
        self._segments = {segment: (keys[segment], starts[segment]) for segment in matches.starts}
        self._indexed_keys = KeySet(concatenate_keys(keys.values()))
        self._matched_keys = self._get_matched_keys(matches)
        self._is_exact = matches.is_exact

    def _get_matched_keys(self, matches: WordMatches) -> KeySet:
        matched_keys = []
        for segment, word_positions in matches.starts.items():
            keys, starts = self._segments[segment]
            matched_keys.append(keys[find_texts_containing(word_positions.values(), starts)])
        return KeySet(concatenate_keys(matched_keys))

    def rank_ids(self, ids: IntArray) -> IntArray:
        """Orders `ids`, a result of this search: first those that have the words in a row, and the latest first."""
        ids = ids[::-1]
        if len(self._words) < 2 or not len(ids):
            return ids
        matches = match_words([self._phrase], list(self._segments))
        keys = self._filter_keys(
            concatenate_keys(self._result_keys), self._get_matched_keys(matches), matches.is_exact, [self._phrase]
        )
        has_phrase = np.isin(ids, keys // VERSIONS_PER_ROW)
        return np.concatenate([ids[has_phrase], ids[~has_phrase]])

    def find_ids(self, queryset: QuerySet[Any]) -> IntArray:
        """The ids of the matching rows of `queryset`, ascending."""
        with disable_sequential_scans():
            keys = fetch_int_column(self._narrow_queryset(queryset), self._collection.key_expression)
        return self._get_matching_ids(keys)

    def find_ids_by_value(self, queryset: QuerySet[Any], column: str, values: list[str]) -> dict[str, IntArray]:
        """Like `find_ids`, grouped by `column`. `values` lists every value that the column can have."""
        narrowed = self._narrow_queryset(queryset)
        if narrowed is not queryset:
            narrowed = narrowed.filter(**{f"{column}__in": values})  # or SQLite would scan the column's index
        with disable_sequential_scans():
            keys = fetch_grouped_int_columns(narrowed, column, self._collection.key_expression)
        return {value: self._get_matching_ids(keys.get(value, concatenate_keys([]))) for value in values}

    def _narrow_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        """Filters `queryset` by candidate ids if they are few, which is faster than listing every row."""
        ids = self._matched_keys.get_ids()
        max_id_count = len(self._indexed_keys.get_ids()) // _ID_FILTER_DIVISOR
        if len(ids) <= max_id_count:
            unindexed_keys = self._collection.find_unindexed_keys(self._project_id, self._indexed_keys)
            ids = np.union1d(ids, unindexed_keys // VERSIONS_PER_ROW)
        return queryset.filter(InArray("id", ids.tolist())) if len(ids) <= max_id_count else queryset

    def _get_matching_ids(self, keys: Keys) -> IntArray:
        self._result_keys.append(self._filter_keys(keys, self._matched_keys, self._is_exact, self._words))
        return np.sort(self._result_keys[-1] // VERSIONS_PER_ROW)

    def _filter_keys(self, keys: Keys, matched_keys: KeySet, is_exact: bool, words: list[str]) -> Keys:
        """Scans the texts that the index lacks, and its candidates unless they are exact."""
        is_matched = matched_keys.contains(keys)
        needs_scan = ~self._indexed_keys.contains(keys) | (is_matched & (not is_exact))
        texts = self._collection.iter_texts(keys[needs_scan])
        scan_matches = [key for key, text in texts if all(word in text for word in words)]
        return concatenate_keys([keys[is_matched & ~needs_scan], np.array(scan_matches, np.int64)])

    def get_snippet(self, texts: Sequence[str]) -> tuple[str, list[tuple[int, int, str]]]:
        """An excerpt around the words in a row, or else around any of them, and the spans to highlight in it."""
        phrase_snippet = self._find_snippet(texts, [self._phrase]) if len(self._words) > 1 else ("", [])
        return phrase_snippet if phrase_snippet[0] else self._find_snippet(texts, self._words)

    def _find_snippet(self, texts: Sequence[str], terms: list[str]) -> tuple[str, list[tuple[int, int, str]]]:
        pattern = build_term_pattern(terms)
        for text in texts:
            if matches := list(pattern.finditer(fold_text(text))):
                source_indices = get_source_indexes(text)
                spans = [
                    (source_indices[word_match.start()], source_indices[word_match.end() - 1] + 1)
                    for word_match in matches
                ]
                start = max(spans[0][0] - _SNIPPET_CHARACTERS_BEFORE, 0)
                end = spans[0][1] + _SNIPPET_CHARACTERS_AFTER
                highlights = [
                    (span_start - start, span_end - start, "copied")
                    for span_start, span_end in spans
                    if span_end <= end
                ]
                return text[start:end], highlights
        return "", []
