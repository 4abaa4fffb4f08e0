"""Files as other tools save them give the same articles as a clean file."""

import datetime
import json

import pytest

from duologue.errors import BadInput
from tests.corpus.test_article_files import build_csv, build_workbook, parse_file
from tests.support.data import ARTICLES
from tests.support.projects import import_files

RECORDS = [
    {"title": f"标题{name}", "text": article["text"].replace("\n", ""), "category": label}
    for name, label, article in zip("甲乙", ("体育", "科技"), ARTICLES, strict=False)
]
ROWS = [list(record.values()) for record in RECORDS]
HEADER = list(RECORDS[0])


def dump_json(value):
    return json.dumps(value, ensure_ascii=False).encode()


def build_html_table(rows):
    return (
        "<table>" + "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows) + "</table>"
    )


def wrap_in_markup(record):
    return record | {"text": f"<div><style>p{{margin:0}}</style><p>{record['text']}</p><script>go()</script></div>"}


FILES = {
    "table.xls": f"<html><body>{build_html_table([HEADER, *ROWS])}</body></html>".encode(),
    "tabs.xls": build_csv([HEADER, *ROWS], "gbk", delimiter="\t"),
    "duration.xlsx": build_workbook([[*HEADER, "length"], *([*row, datetime.timedelta(999_999_999)] for row in ROWS)]),
    "columns.json": dump_json(
        {key: {str(index): record[key] for index, record in enumerate(RECORDS)} for key in HEADER}
    ),
    "nested.json": dump_json({"code": 0, "result": {"total": 2, "items": RECORDS}}),
    "content.json": dump_json({"content": {"page": 1, "items": RECORDS}}),
    "crawl.jl": b"\n".join(map(dump_json, RECORDS)),
    "markup.jsonl": b"\n".join(dump_json(wrap_in_markup(record)) for record in RECORDS),
    "numeric.csv": build_csv([["label", *HEADER], *([index, *row] for index, row in enumerate(ROWS))]),
    "tags.csv": build_csv([["标签", "标题", "正文", "频道"], *(["雨天;城市", *row] for row in ROWS)]),
    "taiwan.csv": build_csv([["標題", "內文", "類別"], *ROWS]),
}


@pytest.mark.parametrize("name", FILES)
def test_the_file_gives_the_clean_rows(name):
    rows, errors = parse_file(name, FILES[name])
    assert ([row[:3] for row in rows], errors) == (ROWS, [])


def test_front_matter_and_markdown_marks_are_not_text():
    content = "---\ntitle: 雨中开跑\ncategory: 体育\ndate: 2023-04-09\n---\n\n**清晨**开跑。\n\n见[赛程](https://example.org)。\n"
    assert parse_file("a.md", content.encode())[0] == [["雨中开跑", "清晨开跑。\n见赛程。", "体育", "", "2023-04-09"]]


def test_each_doc_element_is_an_article():
    content = "".join(
        f"<doc>\n<url>https://example.org/{index}</url>\n<contenttitle>{title}</contenttitle>\n<content>{text}</content>\n</doc>\n"
        for index, (title, text, _label) in enumerate(ROWS)
    )
    assert [row[:2] for row in parse_file("dump.txt", content.encode("gbk"))[0]] == [row[:2] for row in ROWS]


def test_a_table_in_a_page_is_kept():
    table = build_html_table([["名次", "选手"], ["1", "青禾"], ["2", "远帆"]])
    page = f"<html><body><article><p>{ROWS[0][1]}</p>{table}</article></body></html>"
    assert "远帆" in parse_file("a.html", page.encode())[0][0][1]


def test_minguo_years_are_converted_and_an_unreadable_date_costs_only_the_date():
    rows, errors = parse_file("a.csv", build_csv([["text", "date"], ["甲", "112/11/03"], ["乙", "刚刚"]]))
    assert ([row[4] for row in rows], errors) == (["2023-11-03", "None"], [])


def test_a_readme_among_text_files_is_skipped(project):
    assert import_files(project, {"news/体育/1.txt": ROWS[0][1].encode(), "news/README.md": b"# News"})["read"] == 1


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_one_invalid_byte_never_gives_mojibake(project, encoding):
    content = build_csv([HEADER, *ROWS], encoding).replace("标题甲".encode(encoding), b"\xff")
    with pytest.raises(BadInput, match="Encoding"):
        import_files(project, {"a.csv": content})
    result = import_files(project, {"a.csv": content}, encoding=encoding)
    assert (result["errors"], result["encoding"], project.articles.get().text) == (1, encoding, ROWS[1][1])
