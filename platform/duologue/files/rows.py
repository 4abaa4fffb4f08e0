from collections.abc import Collection, Iterator
from typing import NamedTuple


class Row(NamedTuple):
    number: int
    cells: list[str]
    error: str = ""
    merged_indexes: Collection[int] = ()  # the cells that continue a merged cell of an earlier row
    converted_indexes: Collection[int] = ()  # the cells that a spreadsheet holds as a date, time or fraction


class Sheet(NamedTuple):
    name: str
    rows: Iterator[Row]
    delimiter: str = ""
    has_siblings: bool = False
