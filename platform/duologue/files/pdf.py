"""Reads a PDF's text layer. A PDF has only positioned lines, so paragraphs and headings are inferred from them."""

import ctypes
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from statistics import median_low
from typing import Any, NamedTuple
from unicodedata import east_asian_width, normalize

import pypdfium2
from pypdfium2 import raw

from duologue.files.blocks import MINOR_HEADING_LEVEL, Block, Document, can_be_heading, mark_numbered_headings

_MARGIN_SHARE = 0.12  # of a page's height, where its header and footer are
_MIN_HEADER_PAGE_SHARE = 0.3
_MIN_HEADER_GAP = 2  # times its font size, between its baseline and the body's
_MIN_HEADING_SCALE = 1.12  # times the size of the body text
_MIN_COLUMN_EMS = 10
_MAX_LINE_PITCH = 1.2  # times the usual one, within a paragraph
_LINE_END_HYPHENS = "\x02\ufffe"  # PDFium's marks for a hyphen that ends a line
_LIGATURE_OR_RADICAL = re.compile("[\ufb00-\ufb06\u2e80-\u2fd5]")  # a font may map "人" to the radical "⼈"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ue000-\uf8ff\ufffd-\uffff]")  # symbol fonts use the private area
_PAGE_NUMBER = re.compile(r"[-–—\s]*(?:Page |第 ?)?(?:\d+|[ivx]+)(?: ?(?:/|of) ?\d+)?(?: ?页)?[-–—\s]*", re.IGNORECASE)
_CONTENTS_ENTRY = re.compile(r"(?:[.·…] ?){5}\s?\w{1,4}$")
_LIST_MARKER = re.compile(r"[•●◦▪■◆]|\d{1,2}[.)]\s|\d{1,2}、|[（(]\w{1,2}[）)]\s?\w")
_SENTENCE_END = tuple("。！？.!?：:”")


class _Line(NamedTuple):
    text: str
    page_index: int
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool
    is_in_margin: bool
    is_hyphenated: bool


def parse_pdf(content: bytes) -> Document:
    """Raises PdfiumError if `content` is damaged or needs a password."""
    lines: list[_Line] = []
    image_page_indexes = set()
    with pypdfium2.PdfDocument(content) as pdf:
        bookmark_levels = {
            (destination.get_index(), _get_title_key(bookmark.get_title())): bookmark.level
            for bookmark in pdf.get_toc()
            if (destination := bookmark.get_dest())
        }
        for page_index, page in enumerate(pdf):
            lines += _read_lines(page, page_index)
            if next(page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]), None):
                image_page_indexes.add(page_index)
            page.close()
        lines = _remove_navigation_lines(lines, len(pdf))
    scanned_pages = sorted(index + 1 for index in image_page_indexes - {line.page_index for line in lines})
    return Document(mark_numbered_headings(_build_blocks(lines, bookmark_levels)) if lines else [], scanned_pages)


def _get_title_key(text: str) -> str:
    """A bookmark often lacks its heading's number."""
    return "".join(filter(str.isalpha, text))


def _read_lines(page: Any, page_index: int) -> Iterator[_Line]:
    text_page = page.get_textpage()
    _left, page_bottom, _right, page_top = page.get_bbox()
    margin = _MARGIN_SHARE * (page_top - page_bottom)
    # One character for each index, which get_text_range does not guarantee.
    codes = (raw.FPDFText_GetUnicode(text_page, index) for index in range(text_page.count_chars()))
    characters = "".join(chr(code) if code <= 0x10FFFF else "\0" for code in codes)
    for match in re.finditer(rf"\S[^\r\n{_LINE_END_HYPHENS}]*[{_LINE_END_HYPHENS}]?", characters):
        text = _UNPRINTABLE.sub("", match[0].encode("utf-16", "surrogatepass").decode("utf-16", "ignore"))
        text = " ".join(_LIGATURE_OR_RADICAL.sub(lambda found: normalize("NFKC", found[0]), text).split())
        if not text:
            continue
        indexes = [index for index in range(*match.span()) if not characters[index].isspace()]
        samples = (indexes[0], indexes[len(indexes) // 2], indexes[-1])
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(text_page, samples[1], x, y)
        yield _Line(
            text,
            page_index,
            left=text_page.get_charbox(indexes[0], loose=True)[0],
            right=text_page.get_charbox(indexes[-1], loose=True)[2],
            baseline=y.value,
            size=median_low(_get_font_size(text_page, index) for index in samples),
            is_bold=all(_is_bold(text_page, index) for index in samples),
            is_in_margin=not page_bottom + margin < y.value < page_top - margin,
            is_hyphenated=match[0][-1] in _LINE_END_HYPHENS,
        )


def _get_font_size(text_page: Any, index: int) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    return max(round(raw.FPDFText_GetFontSize(text_page, index) * math.hypot(matrix.c, matrix.d), 1), 1)


def _is_bold(text_page: Any, index: int) -> bool:
    font_name = ctypes.create_string_buffer(200)
    raw.FPDFText_GetFontInfo(text_page, index, font_name, len(font_name), None)
    return b"bold" in font_name.value.lower()


def _get_body_size(lines: list[_Line]) -> float:
    character_counts: Counter[float] = Counter()
    for line in lines:
        character_counts[line.size] += len(line.text)
    return max(character_counts, key=character_counts.__getitem__, default=0)


def _iter_detached_lines(page_lines: list[_Line]) -> Iterator[_Line]:
    """Yields the lines in a page's top and bottom margins that a gap separates from its body."""
    top_down = sorted(page_lines, key=lambda line: -line.baseline)
    for ordered in (top_down, top_down[::-1]):
        for index, line in enumerate(takewhile(lambda line: line.is_in_margin, ordered), 1):
            if index == len(ordered) or abs(line.baseline - ordered[index].baseline) > _MIN_HEADER_GAP * line.size:
                yield from ordered[:index]


def _get_header_keys(line: _Line) -> list[tuple[str | int, int]]:
    """A running header repeats its text at one height, or has a number that rises with the page."""
    page_offsets = [int(number) - line.page_index for number in re.findall(r"^\d{1,4}\b|\b\d{1,4}$", line.text)]
    keys: list[str | int] = [re.sub(r"\d+", "", line.text), *page_offsets]
    return [(key, round(line.baseline)) for key in keys]


def _remove_navigation_lines(lines: list[_Line], page_count: int) -> list[_Line]:
    """Removes running headers and footers, page numbers and the entries of a table of contents."""
    max_size = _MIN_HEADING_SCALE * _get_body_size(lines)
    pages = (list(page_lines) for _index, page_lines in groupby(lines, lambda line: line.page_index))
    candidates = {line for page_lines in pages for line in _iter_detached_lines(page_lines) if line.size < max_size}
    key_counts = Counter(key for line in candidates for key in set(_get_header_keys(line)))
    min_count = max(_MIN_HEADER_PAGE_SHARE * page_count, 2)
    headers = {
        line
        for line in candidates
        if _PAGE_NUMBER.fullmatch(line.text) or any(key_counts[key] >= min_count for key in _get_header_keys(line))
    }
    return [line for line in lines if line not in headers and not _CONTENTS_ENTRY.search(line.text)]


def _is_wide(character: str) -> bool:
    return east_asian_width(character) in "WF"


class _Layout:
    """The measurements that tell a wrapped line from the last line of a paragraph."""

    def __init__(self, lines: list[_Line]) -> None:
        self.body_size = _get_body_size(lines)
        pitches = Counter(
            round(first.baseline - second.baseline)
            for first, second in pairwise(lines)
            if first.size == second.size == self.body_size and first.baseline > second.baseline + 1
        )
        # The smallest frequent pitch, since a document of short paragraphs has more gaps than wrapped lines.
        frequent_pitches = [pitch for pitch, count in pitches.items() if 5 * count >= max(pitches.values())]
        self._pitch = max(min(frequent_pitches, default=0) / self.body_size, 1.2)
        line_ends: dict[tuple[int, int], list[float]] = defaultdict(list)  # by page and column
        for line in lines:
            for offset in (-1, 0, 1):
                line_ends[line.page_index, self._get_column(line) + offset].append(line.right)
        # A title or footer may span several columns, so the longest twentieth of the lines do not count.
        self._right_edges = {key: sorted(ends)[-1 - len(ends) // 20] for key, ends in line_ends.items()}

    def _get_column(self, line: _Line) -> int:
        return int(line.left // (3 * self.body_size))

    def is_wrapped(self, previous: _Line, line: _Line) -> bool:
        if previous.is_hyphenated:
            return True
        if abs(previous.size - line.size) > 0.1 * line.size or _LIST_MARKER.match(line.text):
            return False
        if previous.right - previous.left < _MIN_COLUMN_EMS * previous.size:
            return False
        is_below = line.page_index == previous.page_index and line.baseline < previous.baseline
        if is_below and previous.baseline - line.baseline > _MAX_LINE_PITCH * self._pitch * line.size:
            return False
        if not is_below and line.size >= _MIN_HEADING_SCALE * self.body_size:
            return False
        if previous.text.endswith(_SENTENCE_END) and line.left > previous.left + line.size / 2:
            return False
        first_word_ems = 3 if _is_wide(line.text[0]) else 0.6 * len(line.text.split()[0][:20]) + 1.5
        free_width = self._right_edges[previous.page_index, self._get_column(previous)] - previous.right
        return free_width < first_word_ems * line.size


def _join_lines(lines: list[_Line]) -> str:
    parts = [lines[0].text]
    for previous, line in pairwise(lines):
        is_joined = previous.is_hyphenated or _is_wide(previous.text[-1]) or _is_wide(line.text[0])
        keeps_hyphen = previous.is_hyphenated and not line.text[0].islower()
        parts += "-" if keeps_hyphen else "" if is_joined else " ", line.text
    return "".join(parts)


def _build_blocks(lines: list[_Line], bookmark_levels: dict[tuple[int | None, str], int]) -> list[Block]:
    """A heading is set in larger type, whose sizes give the levels, or else has a bookmark or is bold."""
    layout = _Layout(lines)
    paragraphs = [[lines[0]]]
    for previous, line in pairwise(lines):
        if layout.is_wrapped(previous, line):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    texts = list(map(_join_lines, paragraphs))
    sizes = {paragraph[0].size for paragraph, text in zip(paragraphs, texts, strict=True) if can_be_heading(text)}
    heading_sizes = sorted((size for size in sizes if size >= _MIN_HEADING_SCALE * layout.body_size), reverse=True)
    levels_by_size = {size: level for level, size in enumerate(heading_sizes, 1)}

    def get_heading_level(paragraph: list[_Line], text: str) -> int:
        first_line = paragraph[0]
        bookmark_level = bookmark_levels.get((first_line.page_index, _get_title_key(text)))
        if not can_be_heading(text):
            return 0
        if first_line.size in levels_by_size:
            return min(levels_by_size[first_line.size], MINOR_HEADING_LEVEL - 1)
        if bookmark_level is not None:
            return min(len(heading_sizes) + 1 + bookmark_level, MINOR_HEADING_LEVEL - 1)
        return MINOR_HEADING_LEVEL if all(line.is_bold for line in paragraph) else 0

    return [Block(text, get_heading_level(paragraph, text)) for paragraph, text in zip(paragraphs, texts, strict=True)]
