"""Parses CSV and other delimited text."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files.limits import MAX_FIELD_CHARACTERS
from duologue.files.rows import Row

# Each stray quotation mark makes the parser read ahead and come back. These bound the total.
_FREE_REREAD_LINES = 200_000
_REREADS_PER_LINE = 2

csv.field_size_limit(MAX_FIELD_CHARACTERS)


def _is_complete_row(line: str, width: int) -> bool:
    return line.isspace() or (len(line) > 50 and line.count("\t") == width - 1 > 0 and not line[0].isspace())


def read_delimited_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Parse `lines` into rows. A stray quotation mark invalidates one row: parsing resumes at the next line."""
    unread_lines = iter(lines)
    pushed_back: deque[str] = deque()
    row_lines: list[str] = []

    def read_line() -> str | None:
        line = pushed_back.popleft() if pushed_back else next(unread_lines, None)
        if line is not None:
            row_lines.append(line)
        return line

    line_number = 1
    reread_cost = 0
    while (line := read_line()) is not None:
        cells = line.rstrip("\n").split(delimiter)
        problem = ""
        if '"' in line:
            try:
                remaining_lines = chain([line], iter(read_line, None))
                quoted_cells = next(
                    csv.reader(remaining_lines, delimiter=delimiter, strict=True, skipinitialspace=True)
                )
                if (
                    delimiter == "\t"
                    and len(row_lines) > 1
                    and all(_is_complete_row(text, len(quoted_cells)) for text in row_lines)
                ):
                    raise csv.Error  # two stray marks, with rows between them
                cells = quoted_cells
            except csv.Error:
                reread_cost += len(row_lines) - 1 + sum(map(len, row_lines[1:])) // 100
                if reread_cost > _FREE_REREAD_LINES + _REREADS_PER_LINE * line_number:
                    message = _("Too many quotation marks are not closed, up to line %(number)s.")
                    raise BadInput(message % {"number": line_number}) from None
                pushed_back.extendleft(reversed(row_lines[1:]))
                del row_lines[1:]
                # Tab-separated files are often written without quoting, so the plain split is accepted.
                problem = "" if delimiter == "\t" else _("A quotation mark is not closed, or not doubled.")
        if "".join(cells).strip():
            yield Row(line_number, cells, problem)
        line_number += len(row_lines)
        row_lines.clear()
