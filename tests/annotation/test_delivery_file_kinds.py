"""Tables as suppliers write them give the same dialogues as Duologue's format."""

import datetime
import io
import json

import openpyxl
import pytest

from annotation.review.delivery_files import read_delivery
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from tests.corpus.test_article_files import build_csv, build_workbook
from tests.support.data import MARATHON, MARATHON_UTTERANCES, build_delivery_record

TEXTS = MARATHON_UTTERANCES[:12]
SPEAKERS = "ABBABABABABA"
HEADER = ["对话编号", "文章", "轮次", "说话者", "发言"]
ROWS = [["d1", MARATHON["text"], index + 1, SPEAKERS[index], text] for index, text in enumerate(TEXTS)]
SECOND_ROWS = [["d2", *row[1:]] for row in ROWS]


def read_dialogues(name, content):
    return [
        (dialogue.article.text, [(utterance["speaker"], utterance["text"]) for utterance in dialogue.utterances])
        for dialogue in read_delivery([build_memory_source(name, content)])
    ]


def build_merged_workbook():
    workbook = openpyxl.Workbook()
    for row in [HEADER, *ROWS, *SECOND_ROWS]:
        workbook.active.append(row)
    for cells in ("B2:B25", "D3:D4", "D15:D16"):
        workbook.active.merge_cells(cells)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def build_prefixed_table():
    names = {"A": "阿青", "B": "老周"}
    rows = [[*row[:2], f"{names[row[3]]}：{row[4]}"] for row in ROWS + SECOND_ROWS]
    return build_csv([["对话编号", "文章", "发言"], *rows])


FILES = {
    "merged.xlsx": build_merged_workbook(),
    "prefixes.csv": build_prefixed_table(),
    "sorted.csv": build_csv([HEADER, *sorted(ROWS + SECOND_ROWS, key=lambda row: (row[0], str(row[2])))]),
    "joined.csv": build_csv([HEADER, *ROWS, HEADER, *SECOND_ROWS, ["总计", "", "", "", "24"]]),
}


@pytest.mark.parametrize("name", FILES)
def test_the_table_gives_the_clean_dialogues(name):
    assert read_dialogues(name, FILES[name]) == [(MARATHON["text"], list(zip(SPEAKERS, TEXTS, strict=True)))] * 2


def test_a_label_studio_export_is_read():
    record = build_delivery_record(1)
    dialogue = [{"author": utterance["speaker"], "text": utterance["text"]} for utterance in record["utterances"]]
    task = {"id": 7, "annotations": [], "data": {"article": MARATHON["text"], "dialogue": dialogue}}
    assert read_dialogues("a.json", json.dumps([task]).encode()) == [
        (MARATHON["text"], [tuple(item.values()) for item in dialogue])
    ]


def test_an_id_whose_turns_start_again_is_refused():
    with pytest.raises(BadInput, match="Turn 1 of d1 occurs again"):
        read_dialogues("a.csv", build_csv([HEADER, *ROWS, *ROWS]))


def test_a_cell_that_the_spreadsheet_converted_is_named():
    with pytest.raises(BadInput, match=r":14: .* 02:01:00"):
        read_dialogues("a.xlsx", build_workbook([HEADER, *ROWS, ["d1", "", 13, "B", datetime.time(2, 1)]]))
