"""Reads a workbook from stdin and writes its sheets and rows to stdout, as pickles.

This runs as a child process with a memory limit: calamine allocates a sheet's whole rectangle, and aborts if it cannot.
"""

import io
import pickle
import resource
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, count
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from duologue.files.rows import Row

TOO_LARGE, MALFORMED = 3, 4  # exit statuses

_BASE_MEMORY_BYTES = 300_000_000
_MEMORY_BYTES_PER_BYTE = 100
_BASE_CELL_COUNT = 20_000_000


def _load_sheets(content: bytes) -> list[CalamineSheet]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = []
    for metadata in workbook.sheets_metadata:
        if metadata.visible == SheetVisibleEnum.Visible:
            sheets.append(workbook.get_sheet_by_name(metadata.name, load_merged_cells=True))
    return sheets


def _load_unstyled_rows(content: bytes, sheet_name: str) -> list[list[Any]]:
    """Without its styles, every number in a workbook is read as a number."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as original, zipfile.ZipFile(buffer, "w") as copy:
        for name in set(original.namelist()) - {"xl/styles.xml"}:
            copy.writestr(name, original.read(name))
    return list(next(sheet for sheet in _load_sheets(buffer.getvalue()) if sheet.name == sheet_name).iter_rows())


def _iter_values(content: bytes, sheet: CalamineSheet) -> Iterator[list[Any]]:
    rows = sheet.iter_rows()
    unstyled_rows: list[list[Any]] = []
    for index in count():
        try:
            yield next(rows)
        except StopIteration:
            return
        except OverflowError, ValueError:  # a date or duration outside Python's range
            unstyled_rows = unstyled_rows or _load_unstyled_rows(content, sheet.name)
            yield unstyled_rows[index]


def _get_merged_ends(sheet: CalamineSheet) -> dict[int, dict[int, int]]:
    """Map the first row and the column index of each cell that spans several rows to its last row."""
    ends: dict[int, dict[int, int]] = {}
    first_column = (sheet.start or (0, 0))[1]
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _right) in sheet.merged_cell_ranges:
            if bottom > top and 0 <= left - first_column < sheet.width:
                ends.setdefault(top, {})[left - first_column] = bottom
    return ends


def _read_rows(content: bytes, sheet: CalamineSheet) -> Iterator[Row]:
    merged_ends = _get_merged_ends(sheet)
    merged: dict[int, tuple[int, Any]] = {}  # column index -> last row, value
    for row_index, values in enumerate(_iter_values(content, sheet)):
        is_blank = values.count("") == len(values)
        merged = {index: cell for index, cell in merged.items() if cell[0] >= row_index}
        merged_indexes = tuple(merged)
        merged |= {index: (end, values[index]) for index, end in merged_ends.get(row_index, {}).items()}
        if is_blank:
            continue
        for index in merged_indexes:
            values[index] = merged[index][1]
        while values and values[-1] == "":
            values.pop()
        values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
        cells = list(map(str, values))
        if "".join(cells).strip():
            converted_indexes = [index for index, value in enumerate(values) if not isinstance(value, str | int)]
            yield Row(row_index + 1, cells, "", merged_indexes, converted_indexes)


def main() -> int:
    content = sys.stdin.buffer.read()
    max_characters = int(sys.argv[1])
    memory_bytes = _BASE_MEMORY_BYTES + _MEMORY_BYTES_PER_BYTE * len(content)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the caller's own limit is lower, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    try:
        sheets = _load_sheets(content)
        if sum(sheet.width * (sheet.total_height + 1) for sheet in sheets) > _BASE_CELL_COUNT + len(content):
            return TOO_LARGE
        pickle.dump((len(sheets), [sheet.name for sheet in sheets if sheet.height]), sys.stdout.buffer)
        for sheet in filter(lambda sheet: sheet.height, sheets):
            for rows in batched(_read_rows(content, sheet), 100):
                max_characters -= sum(len(row.cells) + sum(map(len, row.cells)) for row in rows)
                if max_characters < 0:
                    return TOO_LARGE
                pickle.dump(rows, sys.stdout.buffer)
            pickle.dump((), sys.stdout.buffer)
    except MemoryError:
        return TOO_LARGE
    except (CalamineError, OverflowError, ValueError, zipfile.BadZipFile) as error:
        return TOO_LARGE if str(error).startswith("Cell limit") else MALFORMED
    return 0


if __name__ == "__main__":
    sys.exit(main())
