"""Reads article files into records of named cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, dropwhile, islice
from typing import Any

from django.utils.translation import gettext as _

from corpus.articles.documents import (
    DOCUMENT_DUMP_START,
    read_binary_document_records,
    read_document_dump,
    read_markdown_records,
    read_text_document,
    read_web_page,
)
from corpus.articles.passages import LengthRange
from corpus.articles.records import COLUMN_NAMES, Record
from corpus.topics import get_label_category
from duologue.errors import BadInput
from duologue.files.documents import BINARY_DOCUMENT_SUFFIXES, MARKDOWN_SUFFIXES
from duologue.files.json import is_json_file, read_items
from duologue.files.limits import MAX_COLUMNS
from duologue.files.rows import Row
from duologue.files.sources import Source
from duologue.files.tables import (
    HEAD_ROW_COUNT,
    SPREADSHEET_SUFFIXES,
    Table,
    match_column_names,
    normalize_column_name,
    read_tables,
)

_SHORT_CELL = r"[^\t。！？]{0,30}[^\s。！？]"
_TAB_AND_LABEL = re.compile(rf"{_SHORT_CELL} *\t.|.*\S\t{_SHORT_CELL}\s*$")
_TEXT_SUFFIXES = (".txt", ".text", *MARKDOWN_SUFFIXES, "")


def read_records(source: Source, lengths: LengthRange | None = None) -> Iterator[Record]:
    """With `lengths`, a longer PDF, DOCX or Markdown document is split into passages.

    If `source` cannot be read to its end, the last record has `error` set.
    """
    try:
        if source.suffix in BINARY_DOCUMENT_SUFFIXES:
            yield from read_binary_document_records(source, lengths)
        elif is_json_file(source):
            yield from _select_label_column(_read_json_records(source))
        elif source.suffix in (".html", ".htm", ".shtml", ".xhtml"):
            yield read_web_page(source)
        elif source.suffix in (".csv", ".tsv", ".tab", *SPREADSHEET_SUFFIXES):
            yield from _select_label_column(_read_table_records(source))
        elif source.suffix in (".xml", ".dat", *_TEXT_SUFFIXES):
            yield from _read_text_records(source, lengths)
        else:
            raise _build_format_error(source)
    except BadInput as error:
        yield Record(str(source.name), 0, {}, {}, str(error))


def _build_format_error(source: Source) -> BadInput:
    return BadInput(
        _("%(name)s is not CSV, TSV, Excel, JSON, text, HTML, Markdown, PDF or DOCX.") % {"name": source.name}
    )


def _read_text_records(source: Source, lengths: LengthRange | None) -> Iterator[Record]:
    """A text file is one article, unless its lines are rows or it holds `<doc>` elements."""
    with source.open_text() as stream:
        head = stream.read(200_000)
    lines = [line for line in head.split("\n")[:HEAD_ROW_COUNT] if line.strip()]
    if DOCUMENT_DUMP_START.match(head):
        yield from read_document_dump(source)
    elif source.suffix not in _TEXT_SUFFIXES:
        raise _build_format_error(source)
    elif any(map(_is_header_line, lines[:5])) or _are_labelled_rows(lines):
        yield from _select_label_column(_read_table_records(source))
    elif source.suffix in MARKDOWN_SUFFIXES:
        yield from read_markdown_records(source, lengths)
    else:
        yield read_text_document(source)


def _select_label_column(records: Iterator[Record]) -> Iterator[Record]:
    """Of several columns that can hold the label, uses the one with the most known categories in the first rows."""
    head: list[Record] = []
    try:
        head.extend(islice(records, HEAD_ROW_COUNT))
    except BadInput:
        yield from head
        raise
    scores = {
        name: sum(bool(get_label_category(record.cells.get(name, "")[:100])) for record in head)
        - sum(record.cells.get(name, "").isdigit() for record in head) / HEAD_ROW_COUNT
        for alias in COLUMN_NAMES["label"]
        for name in {name for record in head for name in record.cells if normalize_column_name(name) == alias}
    }
    label_column = max(scores, key=scores.__getitem__, default=None)
    for record in chain(head, records):
        if label_column and label_column in record.cells and record.columns.get("label") != label_column:
            record = record._replace(columns={**record.columns, "label": label_column})
        yield record


def _is_header_line(line: str) -> bool:
    if len(line) >= 300:
        return False
    columns = match_column_names(re.split(r"[\t,;|]", line), COLUMN_NAMES)
    return "text" in columns and len(columns) > 1


def _are_labelled_rows(lines: list[str]) -> bool:
    """Prose can also start with "Health, …", so comma-separated labels must occur on several lines."""
    tab_row_count = sum(bool(_TAB_AND_LABEL.match(line)) for line in lines)
    comma_row_count = sum(len(line) > 40 and bool(get_label_category(re.split("[,;]", line[:40])[0])) for line in lines)
    return 2 * tab_row_count > len(lines) or 2 * comma_row_count > max(len(lines), 4)


def _read_table_records(source: Source) -> Iterator[Record]:
    for table in read_tables(source, COLUMN_NAMES, holds_data=_has_long_cell, guess_header=_guess_header):
        if table.header:
            names = _deduplicate_names(table.header)
            columns = _detect_named_columns(tuple(names))
            head = table.head
        else:
            names, columns = _detect_unnamed_columns(table.head)
            head = list(dropwhile(partial(_is_caption, names, columns), table.head))
        for row in chain(head, table.tail):
            yield _build_row_record(table, row, names, columns)


def _has_long_cell(rows: Sequence[Row]) -> bool:
    return any(len(cell) >= 100 for row in rows for cell in row.cells)


def _guess_header(head: Sequence[Row], header: int | None) -> int | None:
    if header is not None and max(map(len, head[header].cells)) < 60:
        return header
    # A header with unknown column names: short cells, none of them a label, above rows with long cells.
    first_cells = head[0].cells
    later_rows = head[1:]
    if (
        later_rows
        and len(first_cells) > 1
        and all(0 < len(cell) < 20 and not get_label_category(cell) for cell in first_cells)
    ):
        later_cells = {cell for row in later_rows for cell in row.cells}
        if later_cells.isdisjoint(first_cells) and all(max(map(len, row.cells)) >= 20 for row in later_rows[:3]):
            return 0
    return None


def _deduplicate_names(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip().encode(errors="replace").decode().replace("\0", "")
        names[name if name and name not in names else f"{name} {number}".strip()] = None
    return list(names)


@lru_cache(maxsize=256)
def _detect_named_columns(names: tuple[str, ...]) -> dict[str, str]:
    return {field: names[index] for field, index in match_column_names(names, COLUMN_NAMES).items()}


def _detect_unnamed_columns(head: Sequence[Row]) -> tuple[list[str], dict[str, str]]:
    """Names the columns by number and takes the longest as the text. With over two, one must have known labels."""
    widths = [max(index for index, cell in enumerate(row.cells, 1) if cell.strip()) for row in head]
    width = max(sorted(set(widths), reverse=True), key=widths.count)
    cells = {str(index + 1): [row.cells[index] for row in head if index < len(row.cells)] for index in range(width)}
    text_column = max(cells, key=lambda name: sum(map(len, cells[name])))
    label_columns = [name for name in cells if name != text_column]
    if width > 2:
        label_columns = [
            name
            for name in label_columns
            if 2 * sum(bool(get_label_category(cell[:40])) for cell in cells[name]) > len(head)
        ]
    if label_columns:
        return list(cells), {"text": text_column, "label": label_columns[0]}
    return list(cells), {"text": text_column} if width == 1 else {}


def _is_caption(names: list[str], columns: Mapping[str, str], row: Row) -> bool:
    """Whether `row` is a short line with an empty text column, above a table that has no header."""
    text = dict(zip(names, row.cells, strict=False)).get(columns.get("text", ""), "")
    return bool(columns) and not text.strip() and len(row.cells[0]) < 100 and not get_label_category(row.cells[0])


def _build_row_record(table: Table, row: Row, names: list[str], columns: Mapping[str, str]) -> Record:
    cells = row.cells if table.delimiter else [*row.cells, *[""] * (len(names) - len(row.cells))]
    error = row.error
    if len(cells) > len(names) and any(cell.strip() for cell in cells[len(names) :]):
        if table.delimiter and columns.get("text") == names[-1] and (table.delimiter == "\t" or len(names) == 1):
            cells = [*cells[: len(names) - 1], table.delimiter.join(cells[len(names) - 1 :])]
        elif table.delimiter:
            error = error or _("The row has %(found)s cells, but the table has %(expected)s columns.") % {
                "found": len(cells),
                "expected": len(names),
            }
    return Record(table.name, row.number, dict(zip(names, cells, strict=False)), columns, error)


def _read_json_records(source: Source) -> Iterator[Record]:
    for number, value, error, _key in read_items(source, COLUMN_NAMES["text"]):
        if isinstance(value, dict):
            cells = {name: _format_json_cell(cell) for name, cell in value.items()}
            yield Record(str(source.name), number, cells, _detect_named_columns(tuple(cells)[:MAX_COLUMNS]), "", value)
        else:
            yield Record(str(source.name), number, {}, {}, error or _("This is not a JSON object."))


def _format_json_cell(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_format_json_cell, value))
    if isinstance(value, dict):  # a block of text, or a field of WordPress's API
        return next((_format_json_cell(value[key]) for key in ("text", "rendered", "name") if key in value), "")
    return "" if value is None else str(value)
