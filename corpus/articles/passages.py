"""Splits a long document into passages, at the highest headings that give them the project's length."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from duologue.files.blocks import MAX_HEADING_CHARACTERS, MINOR_HEADING_LEVEL, Block
from duologue.text.sentences import find_sentence_spans

# A boundary's rank is its heading's level, or one of these. The lowest rank is the best cut.
_PARAGRAPH, _SENTENCE, _LINE, _WORD = range(MINOR_HEADING_LEVEL + 1, MINOR_HEADING_LEVEL + 5)
_WORD_START = re.compile(r"(?<=[\s，；、])\S")
_SENTENCE_ENDS = "。！？!?.”’」』）)\"'"
_TITLE_SEPARATOR = " › "


class LengthRange(NamedTuple):
    """In characters, excluding whitespace."""

    minimum: int
    maximum: int


class Passage(NamedTuple):
    title: str
    text: str


class _Cutter:
    """A position counts the visible characters before it, so the difference of two is a length."""

    def __init__(self, blocks: Sequence[Block], lengths: LengthRange) -> None:
        self._text = "\n".join(block.text for block in blocks)
        self._maximum = max(lengths.maximum, 1)
        self._minimum = min(max(lengths.minimum, 1), self._maximum)
        self._offsets = np.flatnonzero(~np.fromiter(map(str.isspace, self._text), bool))  # by position
        block_offsets = np.cumsum([0, *(len(block.text) + 1 for block in blocks[:-1])])
        self.block_positions: list[int] = np.searchsorted(self._offsets, block_offsets).tolist()
        offsets_by_rank = defaultdict(list)
        for index, (block, offset) in enumerate(zip(blocks, block_offsets.tolist(), strict=True)):
            previous_level = blocks[index - 1].heading_level if index else 0
            rank = block.heading_level or _PARAGRAPH
            if not 0 < previous_level < rank:  # a heading stays with what it introduces
                offsets_by_rank[rank].append(offset)
            for (_start, end), (start, _end) in pairwise(find_sentence_spans(block.text)):
                offsets_by_rank[_SENTENCE if block.text[end - 1] in _SENTENCE_ENDS else _LINE].append(offset + start)
            offsets_by_rank[_WORD] += (offset + match.start() for match in _WORD_START.finditer(block.text))
        self._boundaries: dict[int, list[int]] = {
            rank: np.searchsorted(self._offsets, offsets).tolist() for rank, offsets in sorted(offsets_by_rank.items())
        }

    def iter_passages(self) -> Iterator[tuple[int, str]]:
        """Yields each passage's position and text, in order."""
        pending = [(0, len(self._offsets))]
        while pending:
            start, end = pending.pop()
            if end - start > self._maximum:
                pending += reversed(list(pairwise([start, *self._find_cuts(start, end), end])))
            else:
                yield start, self._text[self._offsets[start] : self._offsets[end - 1] + 1]

    def _find_cuts(self, start: int, end: int) -> list[int]:
        """Cuts at every heading of the highest level, or else once, so that the parts can be of equal length."""
        first, last = start + self._minimum, end - self._minimum
        if first > last:  # one part must be too short; keep the other in range
            last = start + self._maximum
        part_count = -(-(end - start) // self._maximum)
        target = min(max(start + (end - start) * (part_count // 2) // part_count, first), last)
        for rank, positions in self._boundaries.items():
            low, high = bisect_left(positions, first), bisect_right(positions, last)
            if low == high:
                continue
            if rank >= _PARAGRAPH:
                index = bisect_left(positions, target, low, high)
                neighbours = positions[max(index - 1, low) : min(index + 1, high)]
                return [min(neighbours, key=lambda position: abs(position - target))]
            cuts = [positions[low]]
            for position in positions[low + 1 : high]:
                if position - cuts[-1] >= self._minimum:  # a short section joins the next
                    cuts.append(position)
            return cuts
        return [target]


def split_passages(title: str, blocks: Sequence[Block], lengths: LengthRange) -> Iterator[Passage]:
    """The passages have all the text, in order, and each is titled with `title` and the headings above it.

    None exceeds the maximum length. None is below the minimum, if the maximum is at least twice that.
    """
    cutter = _Cutter(blocks, lengths)
    headings: list[Block] = []
    title_counts: Counter[str] = Counter()
    block_index = 0
    for position, text in cutter.iter_passages():
        while block_index < len(blocks) and cutter.block_positions[block_index] <= position:
            if level := blocks[block_index].heading_level:
                headings = [*(heading for heading in headings if heading.heading_level < level), blocks[block_index]]
            block_index += 1
        path = dict.fromkeys(part[:MAX_HEADING_CHARACTERS] for part in (title, *(block.text for block in headings)))
        path_title = _TITLE_SEPARATOR.join(filter(None, path))
        title_counts[path_title] += 1
        number = title_counts[path_title]
        yield Passage(path_title if number == 1 else f"{path_title} ({number})", text)
