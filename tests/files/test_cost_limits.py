"""A small file that expands without bound is refused by a stated limit."""

import io

import openpyxl
import pytest

from duologue.errors import BadInput
from duologue.text.personal_data import find_personal_data
from tests.files.test_sources import build_zip_bytes
from tests.support.data import MARATHON, build_dialogue_record, encode_json_lines
from tests.support.projects import import_corpus_files, import_files


def build_sparse_workbook():
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "text", "x"
    workbook.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "build_content", "message"),
    [
        ("a.xlsx", build_sparse_workbook, "too many cells"),
        ("a.json", lambda: b"[" * 200_000, "nested more than 100"),
        ("a.zip", lambda: build_zip_bytes({"a.csv": "text\n" + "x" * 30_000_000}), "unpacked"),
        ("a.csv", lambda: b"text" + b",c" * 40_000 + b"\nx\n", "2,000 columns"),
        ("a.csv", lambda: b"text,label\n" + b"x,y\n" * 100_000, "rows"),
        ("a.html", lambda: b"<p>x" * 100_000, "tags"),
    ],
    ids=["cells", "depth", "zip", "columns", "rows", "tags"],
)
def test_an_article_file_past_a_limit_is_refused(project, name, build_content, message):
    with pytest.raises(BadInput, match=message):
        import_files(project, {name: build_content()})
    assert not (project.articles.exists() or project.imports.exists())


@pytest.mark.parametrize(("texts", "message"), [(["好"] * 10_001, "10,000 utterances"), (["好" * 100_001], "100,000")])
def test_a_dialogue_past_a_limit_is_refused(project, texts, message):
    with pytest.raises(BadInput, match=message):
        import_corpus_files(project, {"a.jsonl": encode_json_lines([build_dialogue_record(0, MARATHON, texts)])})


def test_each_of_many_phone_numbers_is_found():
    assert len(find_personal_data("打13800138000，" * 7_000)) == 7_000
