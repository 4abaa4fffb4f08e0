"""A document as a list of headings and paragraphs. The child process that reads documents imports no Django."""

import re
from collections.abc import Sequence
from typing import NamedTuple

TOO_LARGE, MALFORMED, ENCRYPTED = 3, 4, 5  # exit statuses of `document_process`
MAX_HEADING_CHARACTERS = 150
MINOR_HEADING_LEVEL = 7  # of a heading that only its bold type marks; below HTML's six

_NUMERAL = r"[\d一二三四五六七八九十百零〇]+"
_NUMBERED_HEADINGS = [
    re.compile(rf"第 ?{_NUMERAL} ?(?:章|篇|编|部分)|(?:Chapter|Part|CHAPTER|PART) [\dIVX]+\b"),
    re.compile(rf"第 ?{_NUMERAL} ?节|[一二三四五六七八九十]+、|(?:Section|SECTION) \d"),
]
_MAX_NUMBERED_HEADING_CHARACTERS = 60
_CLAUSE_END = tuple("。.；;，,：:")


class Block(NamedTuple):
    text: str  # not blank; it may have line breaks
    heading_level: int = 0  # 1 is the highest, and 0 is a paragraph


class Document(NamedTuple):
    blocks: list[Block]
    scanned_pages: Sequence[int] = ()  # the numbers of a PDF's pages that have an image and no text


def can_be_heading(text: str) -> bool:
    return len(text) <= MAX_HEADING_CHARACTERS and not text.endswith(_CLAUSE_END) and any(map(str.isalpha, text))


def mark_numbered_headings(blocks: list[Block]) -> list[Block]:
    """For a document whose author typed "第一章" or "Chapter 1" without a heading style."""
    if sum(0 < block.heading_level < MINOR_HEADING_LEVEL for block in blocks) > 1:  # one may be its title
        return blocks

    def mark_heading(block: Block) -> Block:
        if len(block.text) <= _MAX_NUMBERED_HEADING_CHARACTERS and can_be_heading(block.text):
            for level, pattern in enumerate(_NUMBERED_HEADINGS, 2):
                if pattern.match(block.text):
                    return Block(block.text, level)
        return block

    return list(map(mark_heading, blocks))
