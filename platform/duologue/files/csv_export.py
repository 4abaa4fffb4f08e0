"""CSV that a spreadsheet opens with Chinese text intact and without evaluating formulas."""

import csv
import io
import re
from collections.abc import Iterable

from django.http import HttpResponse
from django.utils.http import content_disposition_header

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MANGLED_NUMBER = re.compile(r"0[0-9]+|[0-9]{12,}")  # would lose its leading zero, or display as 1.2E+17


def _escape_cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return f'="{value}"' if isinstance(value, str) and _MANGLED_NUMBER.fullmatch(value) else value


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_cell, row) for row in rows)
    return "\ufeff" + buffer.getvalue()


def build_attachment_response(content: str, filename: str, content_type: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return HttpResponse(content, f"{content_type}; charset=utf-8", headers=headers)


def build_csv_response(rows: Iterable[Iterable[object]], filename: str) -> HttpResponse:
    return build_attachment_response(format_csv(rows), filename, "text/csv")
