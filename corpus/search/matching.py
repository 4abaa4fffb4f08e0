"""Reads the postings of query words, rarest symbol first, until scanning the remaining texts is cheaper."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models.functions import Length
from pyroaring import BitMap

from corpus.models import Posting
from duologue.arrays import fetch_blobs
from duologue.text.postings import find_word_starts, get_symbol_ranges

# The cost of fetching a row and of scanning a text, in bytes of postings read in the same time.
_ROW_COST = 10_000
_TEXT_COST = 60_000


class WordMatches(NamedTuple):
    starts: dict[int, dict[str, BitMap]]  # segment -> word -> candidate start positions; an unchecked word is missing
    is_exact: bool


class _Step(NamedTuple):
    cost: int  # in one segment
    word: str
    offset: int
    symbol_range: tuple[int, int]


def match_words(words: Sequence[str], segments: Sequence[int]) -> WordMatches:
    starts: dict[int, dict[str, BitMap]] = {segment: {} for segment in segments}
    steps = _plan_steps(words, segments)
    total_cost = 0
    for step_index, step in enumerate(steps):
        total_cost += step.cost * len(starts)
        if step_index:
            scan_cost = _TEXT_COST * sum(min(map(len, word_positions.values())) for word_positions in starts.values())
            # A step may eliminate most texts, so continue until the steps have cost as much as the scan would.
            if scan_cost <= min(total_cost, len(starts) * sum(later_step.cost for later_step in steps[step_index:])):
                return WordMatches(starts, is_exact=False)
        postings_by_segment = defaultdict(list)
        rows = Posting.objects.filter(segment__in=starts, symbol__range=step.symbol_range)
        for segment, positions in fetch_blobs(rows, "segment", "positions"):
            postings_by_segment[segment].append(positions)
        new_starts = {
            segment: find_word_starts(bitmaps, step.offset, starts[segment].get(step.word))
            for segment, bitmaps in postings_by_segment.items()
        }
        starts = {segment: starts[segment] | {step.word: bitmap} for segment, bitmap in new_starts.items() if bitmap}
    return WordMatches(starts, is_exact=True)


def _plan_steps(words: Sequence[str], segments: Sequence[int]) -> list[_Step]:
    """The steps, cheapest first. Costs are estimated from the oldest segment, which is full if any is."""
    required_words = {
        word for word in words if not any(word in other_word for other_word in words if other_word != word)
    }
    word_symbols = [
        (word, offset, symbol_range)
        for word in required_words
        for offset, symbol_range in enumerate(get_symbol_ranges(word))
    ]
    symbols_to_read = {symbol for _word, _offset, (low, high) in word_symbols for symbol in range(low, high + 1)}
    sample = Posting.objects.filter(segment=min(segments, default=0), symbol__in=symbols_to_read)
    costs = dict(sample.values_list("symbol", Length("positions") + _ROW_COST))
    return sorted(
        _Step(sum(costs.get(symbol, 0) for symbol in range(low, high + 1)), word, offset, (low, high))
        for word, offset, (low, high) in word_symbols
    )
