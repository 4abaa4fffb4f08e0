"""Real-world file variants parse to the same articles as a clean file."""

import csv
import io
import json
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.articles.cleaning import clean_text
from corpus.articles.parsing import ArticleParser, ImportOptions
from corpus.articles.readers import read_records
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source, expand_archives
from tests.files.test_sources import build_zip_bytes
from tests.support.data import MARATHON, encode_json_lines, generate_news_text

HEADER = ["title", "text", "label", "url", "date"]
ROWS = [
    ["雨中开跑", '第一段，有"引号"；也有, 逗号; 分号。\n第二段。', "体育", "https://example.org/1", "2024-03-25"],
    ["会找书的机器人", "市图书馆启用了三台机器人。", "科技", "https://example.org/2", "2024-04-02"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def parse_file(name, content, **options):
    parser = ArticleParser(ImportOptions(**options))
    with expand_archives([build_memory_source(name, content)]) as files:
        articles = [article for file in files for article in parser.parse(read_records(file))]
    parser.validate_import()
    for article in articles:
        parser.resolve_date(article)
    return [
        [article.title, article.text, article.label, article.url, str(article.published_on)] for article in articles
    ], parser.errors


def build_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def build_workbook(*sheets):
    book = openpyxl.Workbook()
    content = io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    with zipfile.ZipFile(content) as archive:  # drop the timestamp, so that the bytes are deterministic
        return build_zip_bytes({name: archive.read(name) for name in archive.namelist() if name != "docProps/core.xml"})


def build_csv_with_dates(*dates):
    return build_csv([HEADER, *([*row[:4], day] for row, day in zip(ROWS, dates, strict=True))])


EQUIVALENT_FILES = {
    "clean.csv": build_csv([HEADER, *ROWS]),
    "gbk-blank-rows.csv": build_csv([[], HEADER, [], ROWS[0], [""] * 5, ROWS[1], []], "gbk"),
    "bom.csv": build_csv([HEADER, *ROWS], "utf-8-sig", quoting=csv.QUOTE_ALL),
    "excel-unicode.txt": build_csv([HEADER, *ROWS], "utf-16", delimiter="\t"),
    "semicolons.csv": b"sep=;\n" + build_csv([HEADER, *ROWS], delimiter=";"),
    "title-above.csv": build_csv([["新闻导出, 2024"], [], HEADER, *ROWS]),
    "CHINESE.CSV": build_csv([["序号", "标题", " 正文 ", "分类", "链接", "发布时间"], *([1, *row] for row in ROWS)]),
    "case.tsv": build_csv([["Title", "BODY", "Category", "URL", "Publish_Date"], *ROWS], delimiter="\t"),
    "chinese-dates.csv": build_csv_with_dates("2024年3月25日 08:00", "２０２４／４／２"),
    "day-first.csv": build_csv_with_dates("25/03/2024", "02/04/2024"),
    "month-first.csv": build_csv_with_dates("3/25/24", "4/2/24 10:30"),
    "worded-dates.csv": build_csv_with_dates("March 25, 2024", "Tue, 02 Apr 2024 10:00:00 +0800"),
    "numeric-dates.csv": build_csv_with_dates("20240325", "45384"),
    "book.xlsx": build_workbook(
        [["导出"], HEADER, [*ROWS[0][:4], date(2024, 3, 25)]], [HEADER, [*ROWS[1][:4], datetime(2024, 4, 2, 9)]]
    ),
    "notes.xlsx": build_workbook([["Exported on Monday"]], [HEADER, *ROWS]),
    "array.json": json.dumps(RECORDS, ensure_ascii=False, indent=2).encode("gbk"),
    "wrapped.json": json.dumps({"total": 2, "data": RECORDS}, indent=1).encode("utf-8-sig"),
    "lines.jsonl": b"\r\n".join(encode_json_lines(RECORDS).splitlines()) + b"\n\n",
    "lines.json": encode_json_lines(RECORDS),
    "zipped.zip": build_zip_bytes({"a.csv": build_csv([HEADER, *ROWS])}),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_file_variants_parse_to_the_same_articles(name):
    assert parse_file(name, EQUIVALENT_FILES[name]) == (ROWS, [])


@given(
    st.lists(st.text('ab 中文，,;\t"\n', min_size=1).map(lambda text: f"文{text}。"), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(texts, delimiter):
    rows, errors = parse_file(
        "a.csv", build_csv([["label", "text"], *(["体育", text] for text in texts)], delimiter=delimiter)
    )
    assert ([row[1] for row in rows], errors) == ([clean_text(text) for text in texts], [])


def test_label_and_text_without_a_header_keep_quotes_and_tabs():
    rows, _errors = parse_file("news.txt", '体育\t"加油"，他说\t完了\n\n科技\t他说"好\n娱乐\t第三篇\n'.encode())
    assert [row[1:3] for row in rows] == [['"加油"，他说\t完了', "体育"], ['他说"好', "科技"], ["第三篇", "娱乐"]]


@pytest.mark.parametrize("line", ["{label}\t{text}", "{text}\t{label}", "{label};{text}", "7\t{label}\t{text}"])
def test_other_layouts_without_a_header(line):
    rows = [{"label": label, "text": generate_news_text(label, 0)} for label in ("体育", "科技", "娱乐")]
    content = "新闻导出\n" + "\n".join(line.format(**row) for row in rows)
    parsed_rows, errors = parse_file("news.txt", content.encode())
    assert ([{"label": row[2], "text": row[1]} for row in parsed_rows if row[2]], errors) == (rows, [])


def test_two_stray_quotation_marks_do_not_merge_rows_and_prose_is_no_table():
    texts = ['"' + generate_news_text("a", 0), generate_news_text("a", 1), generate_news_text("a", 2) + '"']
    assert [row[1] for row in parse_file("a.txt", "".join(f"体育\t{text}\n" for text in texts).encode())[0]] == texts
    prose = "Health, officials said on Monday, is the first thing that the city will spend its money on."
    assert parse_file("b.txt", prose.encode())[0][0][1] == prose


def test_the_directory_name_is_the_label_and_a_short_first_line_is_the_title():
    content = build_zip_bytes(
        {"体育/1.txt": "雨中开跑\r\n\t第一段。\r\n\t第二段。".encode("gbk"), "科技/2.txt": "只有一段。"}
    )
    assert [row[:3] for row in parse_file("news.zip", content)[0]] == [
        ["雨中开跑", "第一段。\n第二段。", "体育"],
        ["", "只有一段。", "科技"],
    ]


def test_the_main_text_is_extracted_from_html():
    body = "".join(f"<p>{paragraph}</p>" for paragraph in MARATHON["text"].splitlines())
    page = f"""<html><head><meta charset="gbk"><title>雨中开跑</title><script>track()</script></head><body>
        <nav><a href="/">首页</a><a href="/sport">体育频道</a></nav><article><h1>雨中开跑</h1>{body}</article>
        <footer>版权所有</footer></body></html>"""
    assert parse_file("page.html", page.encode("gbk"))[0][0][:2] == ["雨中开跑", MARATHON["text"]]


def test_entities_markup_and_nul_are_removed_but_text_is_kept():
    assert (
        clean_text("&nbsp\0&nbsp;<p>甲&amp;quot;乙&#8221;</p><br/>R&D a?x=1&region=2 1<2 &amp;")
        == '甲"乙”\nR&D a?x=1&region=2 1<2 &'
    )


def test_invalid_rows_are_reported_by_location_and_valid_rows_are_parsed():
    content = (
        'text,label,date\n一,体育,\n"二,体育,\n"三",体育,\n四,多,了,格\n五,体育,某天\n六,体育,2024-02-30\n七,体育,n/a\n'
    )
    rows, errors = parse_file("a.csv", content.encode())
    assert [row[1] for row in rows] == ["一", "三", "五", "六", "七"]
    assert [(error["place"], error["cause"][:16]) for error in errors] == [
        ("a.csv:3", "A quotation mark"),
        ("a.csv:5", "The row has 4 ce"),
    ]


def test_a_bad_line_or_file_does_not_stop_the_rest():
    content = build_zip_bytes(
        {"a.jsonl": b'{"text": "one"}\n{oops\n[1]\n', "b.json": b'[{"text": "two"}, {"te', "c.png": b"\x89PNG"}
    )
    rows, errors = parse_file("x.zip", content)
    assert [row[1] for row in rows] == ["one", "two"]
    assert [error["place"] for error in errors] == ["x/a.jsonl:2", "x/a.jsonl:3", "x/b.json", "x/c.png"]


def test_ambiguous_dates_are_not_guessed():
    content = build_csv_with_dates("01/02/2024", "03/04/2024")
    with pytest.raises(BadInput, match=r"a\.csv:2: 01/02/2024 may be day first or month first"):
        parse_file("a.csv", content)
    assert [row[4] for row in parse_file("a.csv", content, date_order="day_first")[0]] == ["2024-02-01", "2024-04-03"]


def test_unknown_columns_require_an_explicit_mapping():
    content = build_csv([["kind", "story", "id"], ["体育", MARATHON["text"], "1"]])
    with pytest.raises(BadInput, match="kind, story, id"):
        parse_file("a.csv", content)
    with pytest.raises(BadInput, match="no column “storey”"):
        parse_file("a.csv", content, columns={"text": "storey"})
    assert parse_file("a.csv", content, columns={"text": "story", "label": "kind"})[0][0][1:3] == [
        MARATHON["text"],
        "体育",
    ]


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr("duologue.files.limits.MAX_ROWS", 1)
    with pytest.raises(BadInput, match="at most 1 rows"):
        parse_file("a.csv", EQUIVALENT_FILES["clean.csv"])


@given(st.sampled_from(sorted(EQUIVALENT_FILES)), st.integers(0, 2000), st.integers(0, 20), st.binary(max_size=6))
def test_a_corrupted_file_yields_articles_or_raises_bad_input(name, offset, removed_length, noise):
    content = EQUIVALENT_FILES[name]
    offset %= len(content)
    try:
        rows, _errors = parse_file(name, content[:offset] + noise + content[offset + removed_length :])
    except BadInput as error:
        assert str(error)
    else:
        assert rows and b"\0" not in "".join(map("".join, rows)).encode()
