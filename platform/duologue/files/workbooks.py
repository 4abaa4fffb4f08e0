"""Reads the sheets of a workbook, or of the HTML and XML tables that web applications save as `.xls`."""

import pickle
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.rows import Row, Sheet
from duologue.files.sources import Source, get_unpacked_size
from duologue.processes import start_child

_TOO_LARGE_STATUSES = (3, -signal.SIGABRT, -signal.SIGKILL)  # see `workbook_process`
_MARKUP_BYTES_PER_CHARACTER = 3
_MAX_MARKUP_COLUMNS = 100


def _check_unpacked_size(source: Source) -> None:
    max_bytes = min(_MARKUP_BYTES_PER_CHARACTER * limits.get_max_unpacked_bytes(source.stored_size), limits.GIGABYTE)
    if get_unpacked_size(source) > max_bytes:
        message = _("%(name)s unpacks to more than %(limit)s MB. Save it as CSV.")
        raise BadInput(message % {"name": source.name, "limit": f"{max_bytes // limits.MEGABYTE:,}"})


def read_workbook(source: Source) -> Iterator[Sheet]:
    _check_unpacked_size(source)
    max_characters = limits.get_max_unpacked_bytes(source.stored_size)
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with start_child("duologue.files.workbook_process", str(max_characters), **pipes) as child:
        assert child.stdin and child.stdout
        output = child.stdout

        def receive() -> Any:
            try:
                return pickle.load(output)
            except EOFError, pickle.UnpicklingError:
                if child.wait() in _TOO_LARGE_STATUSES:
                    message = _("%(name)s spans too many cells. Delete any cell far from the table, or save it as CSV.")
                else:
                    message = _("%(name)s is not a whole spreadsheet, or has a password.")
                raise BadInput(message % {"name": source.name}) from None

        try:
            with source.open() as stream, suppress(BrokenPipeError), child.stdin:
                shutil.copyfileobj(stream, child.stdin)
            sheet_count, names = receive()
            for name in names:
                rows: Iterator[Row] = chain.from_iterable(iter(receive, ()))
                location = f"{source.name} [{name}]" if sheet_count > 1 else str(source.name)
                yield Sheet(location, rows, has_siblings=len(names) > 1)
                deque(rows, 0)  # the next sheet follows the unread rows
        finally:
            child.kill()


def read_markup_tables(source: Source) -> Iterator[Sheet]:
    from lxml import etree

    text = source.read_text().encode(errors="replace")
    document = etree.fromstring(text, etree.HTMLParser(encoding="utf-8"))
    if document is None:
        return
    for line_break in document.iter("br", "p", "div"):
        line_break.tail = "\n" + (line_break.tail or "")
    tables = [table for table in document.iter("table") if table.find(".//table") is None]
    for table in tables:
        yield Sheet(str(source.name), _read_markup_rows(table), has_siblings=len(tables) > 1)


def _parse_span(cell: Any, attribute: str) -> int:
    value = cell.get(attribute, "")[:6]
    return int(value) if value.isdecimal() else 1


def _read_markup_rows(table: Any) -> Iterator[Row]:
    """`row`, `cell` and `ss:index` are the names in Excel's XML format of 2003."""
    merged: dict[int, tuple[int, str]] = {}  # column index -> last row number, text
    for number, row in enumerate(table.iter("tr", "row"), 1):
        merged = {index: cell for index, cell in merged.items() if cell[0] >= number}
        merged_indexes = tuple(merged)
        cells = {index: text for index, (_last_number, text) in merged.items()}
        index = 0
        for cell in row.iterchildren("td", "th", "cell"):
            index = max(index, _parse_span(cell, "ss:index") - 1)
            while index in cells:
                index += 1
            cells[index] = "".join(cell.itertext()).strip()
            if (row_span := _parse_span(cell, "rowspan")) > 1:
                merged[index] = (number + row_span - 1, cells[index])
            index += _parse_span(cell, "colspan")
        width = max((index + 1 for index, text in cells.items() if text), default=0)
        if max(width, len(cells)) > _MAX_MARKUP_COLUMNS:
            raise BadInput(_("A table has at most %(limit)s columns.") % {"limit": _MAX_MARKUP_COLUMNS})
        if any(text for index, text in cells.items() if index not in merged_indexes):
            yield Row(number, [cells.get(index, "") for index in range(width)], "", merged_indexes)
