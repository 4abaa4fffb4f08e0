"""Tables as CSV, Markdown and LaTeX. User-supplied names are escaped in each format."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson
from django.http import HttpRequest, HttpResponse

from corpus.reports.tables import Table
from duologue.files.csv_export import build_attachment_response, format_csv

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX_ESCAPES |= {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
_LATEX_ESCAPES |= {character: f"\\{character}" for character in "&%$#_{}"}


def replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", replace_unprintable(text))


def _escape_latex(text: str) -> str:
    return replace_unprintable(text).translate(str.maketrans(_LATEX_ESCAPES))


def render_csv(tables: Sequence[Table]) -> str:
    rows: list[Sequence[Any]] = []
    for table in tables:
        cells = [
            [
                round(value, 4) if isinstance(value, int | float) else text
                for value, text in zip(row, text_row, strict=True)
            ]
            for row, text_row in zip(table.rows, table.text_rows(), strict=True)
        ]
        rows += [[table.title], table.header, *cells, *([note] for note in table.notes), []]
    return format_csv(rows)


def render_markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        header, *body = (
            "| " + " | ".join(map(escape_markdown, row)) + " |" for row in [table.header, *table.text_rows()]
        )
        lines += [
            f"### {escape_markdown(table.title)}",
            "",
            header,
            "|---" + "|--:" * (len(table.header) - 1) + "|",
            *body,
            "",
        ]
        lines += [line for note in table.notes for line in (escape_markdown(note), "")]
    return "\n".join(lines)


def render_latex(tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}, and ctex for Chinese."]
    for table in tables:
        header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in [table.header, *table.text_rows()])
        caption = " ".join([re.sub(r"^[^:：]*[:：] ?", "", table.title) + ".", *table.notes])  # LaTeX numbers it itself
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
        ]
        lines += [header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\caption{{{_escape_latex(caption)}}}", r"\end{table}", ""]
    return "\n".join(lines)


class ExportFormat(NamedTuple):
    render: Callable[[Sequence[Table]], str]
    suffix: str
    content_type: str


EXPORT_FORMATS = {
    "csv": ExportFormat(render_csv, "csv", "text/csv"),
    "markdown": ExportFormat(render_markdown, "md", "text/markdown"),
    "latex": ExportFormat(render_latex, "tex", "application/x-tex"),
}


def build_export_response(
    request: HttpRequest, file_stem: str, data: Any, tables: Sequence[Table]
) -> HttpResponse | None:
    """Returns the download for `?format=`, or None if that parameter is missing or unknown."""
    format_name = request.GET.get("format", "")
    if format_name == "json":
        return build_attachment_response(
            orjson.dumps(data, option=orjson.OPT_INDENT_2).decode(), f"{file_stem}.json", "application/json"
        )
    export = EXPORT_FORMATS.get(format_name)
    return (
        build_attachment_response(export.render(tables), f"{file_stem}.{export.suffix}", export.content_type)
        if export
        else None
    )
