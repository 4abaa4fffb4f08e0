"""Reads rows from delimited text and spreadsheets, and detects the header row."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files.delimited import read_delimited_rows
from duologue.files.limits import MAX_COLUMNS
from duologue.files.rows import Row, Sheet
from duologue.files.sources import Source, has_undecodable_bytes
from duologue.files.workbooks import read_markup_tables, read_workbook
from duologue.text.units import split_units

SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
HEAD_ROW_COUNT = 30

_DELIMITERS = "\t,;|"
_SAMPLE_LINES = 300
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

type ColumnAliases = Mapping[str, Collection[str]]


class Table(NamedTuple):
    name: str
    delimiter: str  # "" in a spreadsheet
    header: list[str]  # empty if the table has no header
    columns: dict[str, int]  # the index of each field that the header names
    head: list[Row]  # the first rows below the header
    tail: Iterator[Row]

    def read_fields(self) -> Iterator[tuple[Row, dict[str, str]]]:
        """Yield each row with its cells by field name. A malformed row has its `error` set."""
        for row in chain(self.head, self.tail):
            problem = row.error
            if self.header and self.delimiter and any(map(str.strip, row.cells[len(self.header) :])):
                problem = problem or _(
                    "The row has more cells than the header. Put a cell that holds the delimiter in quotation marks."
                )
            elif any(map(has_undecodable_bytes, row.cells)):
                problem = problem or _("Some bytes here are not text in the file's encoding.")
            fields = {
                field: row.cells[index] if index < len(row.cells) else "" for field, index in self.columns.items()
            }
            yield row._replace(error=problem), fields

    def find_converted_cell(self, row: Row, field: str) -> str:
        """Return an error if the spreadsheet has replaced the typed text of `field`, as it does 3:1 by a time."""
        if self.columns.get(field) not in row.converted_indexes:
            return ""
        message = _("The spreadsheet stored this cell as the value %(value)s. Format it as text, and type it again.")
        return message % {"value": row.cells[self.columns[field]]}


def read_tables(
    source: Source,
    column_aliases: ColumnAliases,
    *,
    required: Sequence[str] = (),
    holds_data: Callable[[Sequence[Row]], bool] = lambda rows: False,
    guess_header: Callable[[Sequence[Row], int | None], int | None] = lambda rows, header_index: header_index,
) -> Iterator[Table]:
    """Yield every table of `source`. Each header must name the `required` fields.

    Among several sheets, one without a header is skipped as notes unless `holds_data` is true of its first rows.
    `guess_header` may override the index of the row that names the most fields.
    """
    for sheet in _read_sheets(source, column_aliases):
        head = [_trim_row(sheet, row) for row in islice(sheet.rows, HEAD_ROW_COUNT)]
        header_index = guess_header(head, _find_header(head, column_aliases)) if head else None
        if not head or (header_index is None and sheet.has_siblings and not holds_data(head)):
            continue
        header: list[str] = []
        if header_index is not None:
            header = head[header_index].cells
            head = [row for row in head[header_index + 1 :] if not _repeats_header(row, header)]
            sheet = sheet._replace(rows=filterfalse(partial(_repeats_header, header=header), sheet.rows))
        columns = match_column_names(header, column_aliases)
        if columns.keys() >= set(required):
            yield Table(sheet.name, sheet.delimiter, header, columns, head, sheet.rows)
        elif not (sheet.has_siblings and columns.keys().isdisjoint(required) and len(columns) < 2):
            expected = ", ".join(required)
            raise BadInput(
                _("%(name)s needs a header with the columns %(columns)s.") % {"name": sheet.name, "columns": expected}
            )


def _trim_row(sheet: Sheet, row: Row) -> Row:
    """Excel can pad a row with thousands of empty cells."""
    if "".join(row.cells[MAX_COLUMNS:]).strip():
        message = _("A table has at most %(limit)s columns.") % {"limit": f"{MAX_COLUMNS:,}"}
        raise BadInput(f"{sheet.name}:{row.number}: {message}")
    return row._replace(cells=row.cells[:MAX_COLUMNS])


def _repeats_header(row: Row, header: list[str]) -> bool:
    """As in files that were joined end to end, where each later header may start with a byte order mark."""
    return row.cells[1 : len(header)] == header[1:] and row.cells[0].lstrip("\ufeff") == header[0]


def _read_sheets(source: Source, column_aliases: ColumnAliases) -> Iterator[Sheet]:
    """Yield the sheets of `source`, without blank rows. Its content decides the format, not its suffix."""
    with source.open() as stream:
        is_workbook = stream.read(4) in _WORKBOOK_SIGNATURES
    if is_workbook or source.suffix in SPREADSHEET_SUFFIXES - {".xls"}:
        return read_workbook(source)
    with source.open_text() as text_stream:
        is_markup = source.suffix == ".xls" and text_stream.read(1000).lstrip().startswith("<")
    return read_markup_tables(source) if is_markup else _read_delimited_sheet(source, column_aliases)


def _read_delimited_sheet(source: Source, column_aliases: ColumnAliases) -> Iterator[Sheet]:
    with source.open_text() as stream:
        lines = source.iter_lines(stream)
        sample = list(islice(lines, _SAMPLE_LINES))
        if sample and sample[0].startswith("sep="):  # Excel's hint, which is not a row
            sample[0] = "\n"
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(sample, candidate, column_aliases))
        yield Sheet(str(source.name), read_delimited_rows(chain(sample, lines), delimiter), delimiter)


@lru_cache(maxsize=1024)  # JSON records repeat their keys
def normalize_column_name(cell: str) -> str:
    """Normalize a column name: fold case and width, and remove spaces and punctuation."""
    return "".join(split_units(cell[:60]))


def match_column_names(cells: Sequence[str], column_aliases: ColumnAliases) -> dict[str, int]:
    """Map each field that `cells` names to its column index. A field's earlier aliases take precedence."""
    index_by_key = {
        normalize_column_name(cell): index for index, cell in reversed(list(enumerate(cells[:MAX_COLUMNS])))
    }
    matches = {
        field: [index_by_key[alias] for alias in aliases if alias in index_by_key]
        for field, aliases in column_aliases.items()
    }
    return {field: indexes[0] for field, indexes in matches.items() if indexes}


def _find_header(head: Sequence[Row], column_aliases: ColumnAliases) -> int | None:
    """Return the index of the row that names the most fields. A title or notes may precede it."""
    counts = [len(match_column_names(row.cells, column_aliases)) for row in head]
    return counts.index(max(counts)) if any(counts) else None


def _score_delimiter(sample: list[str], delimiter: str, column_aliases: ColumnAliases) -> tuple[int, float]:
    rows = list(islice(read_delimited_rows(sample, delimiter), HEAD_ROW_COUNT))
    header_score = max(
        (len(match_column_names(row.cells, column_aliases)) + (len(row.cells) > 1) for row in rows), default=0
    )
    width_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return header_score, max(width_counts.values(), default=0) / max(len(rows), 1)


def parse_column_mapping(assignments: Sequence[str], fields: Collection[str]) -> dict[str, str]:
    """Parse `FIELD=NAME` strings. An empty name omits the field."""
    mapping = dict(assignment.partition("=")[::2] for assignment in assignments)
    if not set(mapping) <= set(fields):
        raise BadInput(
            _("A column is given as FIELD=NAME, where FIELD is one of %(fields)s.") % {"fields": ", ".join(fields)}
        )
    return mapping
