"""Every importer reads tables and JSON through the same two readers."""

import io
import json

import pytest
from openpyxl import Workbook

from duologue.accounts.roster import add_roster_members
from duologue.accounts.roster_files import read_roster
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from modeling.engine.data import Pair
from modeling.reply_files import read_ordered_replies
from tests.support.data import ARTICLES, build_delivery_record, build_dialogue_record, encode_json_lines
from tests.support.projects import deliver_records, get_user_access, import_corpus_files, import_files

NOTES_SHEET = [["Please fill in by Friday"], ["Deadline", "Friday"]]
TEST_PAIRS = [Pair("d", position, "a", [], "") for position in (1, 2)]


def build_workbook(*sheets):
    workbook = Workbook()
    for index, rows in enumerate(sheets):
        sheet = workbook.create_sheet() if index else workbook.active
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return build_memory_source("book.xlsx", buffer.getvalue())


@pytest.mark.parametrize(
    "sheets",
    [
        [[["username"], ["lan"], ["shi"]], NOTES_SHEET],
        [NOTES_SHEET, [["username"], ["lan"]], [["用户名"], ["shi"]]],
        [NOTES_SHEET, [["lan", "reviewer"], ["shi"]]],
        [[["lan"], ["shi"]], [], []],
    ],
)
def test_a_roster_is_read_from_every_sheet_except_notes(cast, sheets):
    invitations = add_roster_members(
        access=get_user_access(cast.project, cast.admin), entries=read_roster(build_workbook(*sheets)).entries
    )
    assert len(invitations) == 2
    assert sorted(cast.project.memberships.values_list("user__username", flat=True).order_by("id")[5:]) == [
        "lan",
        "shi",
    ]


def test_replies_are_read_from_every_sheet_and_a_sheet_with_a_missing_column_is_named():
    first_sheet = [["id", "reply"], ["d#1", "好"]]
    second_sheet = [["回复", "编号"], ["行", "d#2"]]
    assert read_ordered_replies(build_workbook(first_sheet, NOTES_SHEET, second_sheet), TEST_PAIRS) == ["好", "行"]
    with pytest.raises(BadInput, match=r"book\.xlsx \[Sheet1\] needs a header with the columns id, reply"):
        read_ordered_replies(build_workbook(first_sheet, [["id", "answer"], ["d#2", "行"]]), TEST_PAIRS)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.json", lambda records: json.dumps({"count": 2, "data": records}).encode()),
        ("a.json", lambda records: json.dumps({"items": records}, indent=2).encode()),
        ("a.txt", encode_json_lines),
    ],
)
def test_every_importer_reads_the_same_json_layouts(cast, name, encode):
    assert import_files(cast.project, {name: encode(ARTICLES[1:3])})["accepted"] == 2
    assert (
        import_corpus_files(cast.elsewhere, {name: encode([*map(build_dialogue_record, range(2))])})["dialogues"] == 2
    )
    assert (
        len(deliver_records(cast.project, encode([build_delivery_record(1), build_delivery_record(2)]), name=name)) == 2
    )
    replies = encode([{"id": "d#1", "reply": "好"}, {"id": "d#2", "reply": "行"}])
    assert read_ordered_replies(build_memory_source(name, replies), TEST_PAIRS) == ["好", "行"]
