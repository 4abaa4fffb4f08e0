"""Finds the n-grams that an utterance shares with an article."""

import re
import sys
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise

from duologue.text.fixed_phrases import find_fixed_phrases
from duologue.text.units import Span, find_unit_spans, split_units

_TITLE = re.compile("《([^《》\n]{1,80})》")
_NOT_IN_ARTICLE = "\0"
_FIRST_SYMBOL = 0x100
_MAX_SCANNED_UNITS = 5_000  # above this, a set of n-grams is cheaper than a substring search for each


def find_titles(text: str) -> list[str]:
    return _TITLE.findall(text)


class ArticleIndex:
    """An article encoded with one symbol per unit, so that finding a shared n-gram is a substring search."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._ngram_sets: dict[int, set[str]] = {}
        article_units = split_units(text)
        self._symbols = {unit: chr(_FIRST_SYMBOL + index) for index, unit in enumerate(dict.fromkeys(article_units))}
        titles = {self.encode_units(split_units(title)) for title in find_titles(text)} - {""}
        self.titles = sorted(titles, key=lambda title: (-len(title), title))
        self._title_pattern = re.compile("|".join(self.titles)) if titles else None
        fixed_phrases = {self.encode_units(split_units(phrase)) for phrase in find_fixed_phrases(text)}
        phrases = sorted(titles.union(filter(self.has_all_units, fixed_phrases)), key=lambda item: (-len(item), item))
        first_phrase_symbol = _FIRST_SYMBOL + len(self._symbols)
        self._phrase_symbols = {phrase: chr(first_phrase_symbol + index) for index, phrase in enumerate(phrases)}
        self._phrase_pattern = re.compile("|".join(phrases)) if phrases else None
        self._encoded_article = self.join_phrases(self.encode_units(article_units))

    def encode_units(self, text_units: Iterable[str]) -> str:
        """Encode `text_units` with one symbol per unit, without joining phrases."""
        get_symbol = self._symbols.get
        return "".join([get_symbol(unit, _NOT_IN_ARTICLE) for unit in text_units])

    def has_all_units(self, encoded: str) -> bool:
        return bool(encoded) and _NOT_IN_ARTICLE not in encoded

    def count_units(self, encoded: str) -> int:
        """Count each of the article's titles as one unit."""
        return len(self._title_pattern.sub(_NOT_IN_ARTICLE, encoded) if self._title_pattern else encoded)

    def join_phrases(self, encoded: str) -> str:
        """Replace each of the article's titles, addresses and times by one symbol, so that quoting one is no copy."""
        if self._phrase_pattern is None:
            return encoded
        return self._phrase_pattern.sub(lambda match: self._phrase_symbols[match[0]], encoded)

    def find_shared_ngrams(self, encoded: str, length: int) -> list[int]:
        """Return the start indexes in `encoded` of the n-grams of `length` units that also occur in the article."""
        article: Container[str] = self._encoded_article
        if len(self._encoded_article) > _MAX_SCANNED_UNITS:
            if length not in self._ngram_sets:
                starts = range(len(self._encoded_article) - length + 1)
                self._ngram_sets[length] = {self._encoded_article[start : start + length] for start in starts}
            article = self._ngram_sets[length]
        return [start for start in range(len(encoded) - length + 1) if encoded[start : start + length] in article]

    def locate_spans(self, text: str, starts: Sequence[int], length: int) -> tuple[list[Span], list[Span]]:
        """Return the character spans of the shared n-grams at `starts`: those in `text`, and those in the article."""
        encoded = self.join_phrases(self.encode_units(split_units(text)))
        article_starts: list[int] = []
        for start in starts:
            # If the n-gram occurs more than once in the article, prefer the occurrence after the previous match.
            ngram = encoded[start : start + length]
            next_match = self._encoded_article.find(ngram, article_starts[-1]) if article_starts else -1
            article_starts.append(next_match if next_match >= 0 else self._encoded_article.find(ngram))
        return self._get_covered_spans(text, starts, length), self._get_covered_spans(self.text, article_starts, length)

    def _get_covered_spans(self, text: str, starts: Sequence[int], length: int) -> list[Span]:
        spans = find_unit_spans(text)
        phrases = self._phrase_pattern.finditer(self.encode_units(split_units(text))) if self._phrase_pattern else ()
        for phrase in reversed(list(phrases)):
            spans[phrase.start() : phrase.end()] = [(spans[phrase.start()][0], spans[phrase.end() - 1][1])]
        unit_ranges: list[list[int]] = []
        for start in sorted(starts):
            if unit_ranges and start <= unit_ranges[-1][1]:
                unit_ranges[-1][1] = start + length
            else:
                unit_ranges.append([start, start + length])
        return [(spans[first][0], spans[stop - 1][1]) for first, stop in unit_ranges]


def count_covered_units(starts: Sequence[int], length: int) -> int:
    """Count the units in at least one of the n-grams of `length` units at `starts`, which must be ascending."""
    return sum(min(length, next_start - start) for start, next_start in pairwise([*starts, sys.maxsize]))
