"""Reads a supplier's delivery: Duologue's format, Label Studio's tasks, or a table with a row for each utterance."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.utils.translation import gettext as _

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    check_dialogue_size,
    convert_items,
    parse_optional_text,
    require_list,
)
from corpus.formats.native import parse_dialogue
from corpus.metadata import get_extra_values
from duologue.errors import BadInput
from duologue.files.json import is_json_file
from duologue.files.limits import MAX_UTTERANCES
from duologue.files.rows import Row
from duologue.files.sources import Source
from duologue.files.tables import Table, match_column_names, normalize_column_name, read_tables
from duologue.option_names import format_option
from duologue.text.turns import Utterance, anonymize_speakers

MAX_DIALOGUES = 50_000

COLUMN_ALIASES = {
    name: aliases.split()
    for name, aliases in {
        "id": "dialogueid dialogid conversationid sessionid 对话编号 对话id 会话id 会话编号 id dialogue 编号",
        "turn": "turn turnid turnindex turnnumber utteranceid order 轮次 轮数 句序 顺序",
        "speaker": "speaker speakerid author role 说话人 说话者 发言人 发言者 讲话人 角色",
        "utterance": "utterance message 发言 发言内容 对话内容 话语 台词 text content 内容",
        "article": "article articletext document 文章 文章正文 新闻 正文",
        "title": "title articletitle 标题 文章标题",
        "topic": "topic articletopic category label 主题 分类",
        "scenario": "scenario scene 场景",
        "author_id": "authorid workerid annotatorid writerid 作者编号 作者id 标注员编号 标注员id",
        "article_id": "articleid 文章编号 文章id",
        "licence": "licence license articlelicence articlelicense 许可 许可协议",
    }.items()
}
_REQUIRED_COLUMNS = ["id", "utterance"]
_FOOTER_NAMES = {"合计", "总计", "小计", "共计", "汇总", "备注", "total", "subtotal", "grandtotal", "sum"}
_NAME_PREFIX = re.compile(r"(?:[【\[]([^\]】\n]{1,20})[\]】][:：]?|([^\W\d][\w .]{0,19}) ?[:：](?!//))\s*")
_MAX_FRAGMENT_COUNT = 100  # dialogues of under two utterances
_MAX_LISTED_CELLS = 10


@dataclass
class _TableDialogue:
    fields: dict[str, str] = field(default_factory=dict)
    rows: list[tuple[int, str, Utterance]] = field(default_factory=list)  # row number, turn cell, utterance
    extras: dict[int, dict[str, str]] = field(default_factory=dict)  # by row number


def read_delivery(files: Sequence[Source], columns: Mapping[str, str] | None = None) -> list[CorpusDialogue]:
    dialogues = list(islice(iter_dialogues(files, columns or {}), MAX_DIALOGUES + 1))
    if len(dialogues) > MAX_DIALOGUES:
        raise BadInput(_("A delivery takes at most %(limit)s dialogues.") % {"limit": f"{MAX_DIALOGUES:,}"})
    if not dialogues:
        raise BadInput(_("The delivery holds no dialogue. A table needs the columns id, utterance and article."))
    if sum(len(dialogue.utterances) < 2 for dialogue in dialogues) > max(_MAX_FRAGMENT_COUNT, len(dialogues) // 2):
        message = _(
            "Most dialogues have one utterance. Choose the column that holds the dialogue's id with %(option)s."
        )
        raise BadInput(message % {"option": format_option("--column id=NAME", _("Dialogue id"))})
    return dialogues


def iter_dialogues(
    files: Sequence[Source], columns: Mapping[str, str], max_rows: int | None = None
) -> Iterator[CorpusDialogue]:
    """`columns` maps a field to its column's name, or to "" to omit it. `max_rows` limits each table, for a preview."""
    aliases = COLUMN_ALIASES | {
        name: [normalize_column_name(column)] if column else [] for name, column in columns.items()
    }
    required = [
        *_REQUIRED_COLUMNS,
        *(name for name, column in columns.items() if column and name not in _REQUIRED_COLUMNS),
    ]
    for source in files:
        if is_json_file(source):
            yield from convert_items(source, _parse_record)
        else:
            for table in read_tables(source, aliases, required=required):
                if not {"article", "article_id"} & table.columns.keys():
                    message = _("%(name)s needs a header with the columns %(columns)s.")
                    raise BadInput(message % {"name": table.name, "columns": "id, utterance, article"})
                yield from _read_table_dialogues(table, max_rows)


def read_header(files: Sequence[Source]) -> tuple[list[str], dict[str, str]]:
    """Returns the column names of the first table, and the detected column of each field."""
    for source in files[:1]:
        for table in [] if is_json_file(source) else read_tables(source, COLUMN_ALIASES):
            return table.header, {name: table.header[index] for name, index in table.columns.items()}
    return [], {}


def _rename_keys(message: dict[str, Any]) -> dict[str, Any]:
    keys = list(message)
    columns = match_column_names(keys, COLUMN_ALIASES)
    names = {keys[columns["speaker"]]: "speaker", keys[columns["utterance"]]: "text"}
    return {key: value for key, value in message.items() if key not in names} | {
        name: message[key] for key, name in names.items()
    }


def _parse_record(record: Any) -> CorpusDialogue:
    if "article_id" in record and not record.get("article"):
        record = get_extra_values(record, ["article_id"]) | {"article": {"id": record["article_id"]}}
    if not isinstance(record["article"], dict):  # flat, as the data of a Label Studio task is
        messages = map(_rename_keys, require_list(record.get("utterances") or record["dialogue"]))
        article = {key: record.get(key) for key in ("title", "topic", "licence")}
        record = get_extra_values(record, [*article, "article_id", "dialogue"]) | {
            "article": article | {"text": record["article"], "id": record.get("article_id")},
            "utterances": list(messages),
        }
    return _normalize_dialogue(parse_dialogue(record))


def _normalize_dialogue(dialogue: CorpusDialogue) -> CorpusDialogue:
    dialogue.name = dialogue.name.strip()
    if not 0 < len(dialogue.name) <= 200 or not dialogue.name.isprintable():
        raise BadInput(_("Each dialogue needs an id of 1 to 200 visible characters."))
    check_dialogue_size(dialogue)
    utterances = _strip_name_prefixes(dialogue.utterances)
    dialogue.utterances = anonymize_speakers(
        [{"speaker": item["speaker"] or "AB"[index % 2], "text": item["text"]} for index, item in enumerate(utterances)]
    )
    dialogue.authors = _pop_authors(dialogue)
    return dialogue


def _pop_authors(dialogue: CorpusDialogue) -> dict[str, str]:
    """`author_id` is a key of utterances, or of the dialogue if one person wrote all of it."""
    sole_author = dialogue.extra.pop("author_id", None)
    authors: dict[str, str] = {}
    for index, utterance in enumerate(dialogue.utterances):
        value = dialogue.utterance_extras.get(index, {}).pop("author_id", sole_author)
        name = parse_optional_text(value.get(utterance["speaker"]) if isinstance(value, dict) else value).strip()
        if name and (
            len(name) > 200 or not name.isprintable() or authors.setdefault(utterance["speaker"], name) != name
        ):
            message = _("Each speaker has one author_id, of at most 200 visible characters.")
            raise BadInput(f"{dialogue.name}: {message}")
    return authors


def _strip_name_prefixes(utterances: list[Utterance]) -> list[Utterance]:
    """If most texts start with one of two names, that name is the speaker, and no part of the text."""
    matches = [_NAME_PREFIX.match(utterance["text"]) for utterance in utterances]
    names = [match and (match[1] or match[2]).strip() for match in matches]
    common_names = dict(Counter(filter(None, names)).most_common(2))
    if len(common_names) < 2 or len(utterances) < 4 or sum(common_names.values()) < 0.8 * len(utterances):
        return utterances
    stripped: list[Utterance] = []
    for utterance, match, name in zip(utterances, matches, names, strict=True):
        if match and name in common_names:
            stripped.append({"speaker": utterance["speaker"] or name, "text": utterance["text"][match.end() :]})
        else:  # it continues the previous speaker
            speaker = stripped[-1]["speaker"] if stripped else next(iter(common_names))
            stripped.append({"speaker": utterance["speaker"] or speaker, "text": utterance["text"]})
    return stripped


def _read_table_dialogues(table: Table, max_rows: int | None) -> Iterator[CorpusDialogue]:
    """Groups rows by id. Dialogue-level fields may appear in the first row only."""
    dialogues: dict[str, _TableDialogue] = {}
    converted_cells = []
    name = ""
    for row, cells in islice(table.read_fields(), max_rows):
        cells = {column: cell.strip() for column, cell in cells.items()}
        if normalize_column_name(cells["id"]) in _FOOTER_NAMES and not (
            cells.get("article") or cells.get("article_id")
        ):
            continue
        name = cells.pop("id") or name
        if error := row.error or _add_row(dialogues.setdefault(name, _TableDialogue()), table, row, cells):
            raise BadInput(f"{table.name}:{row.number}: {error}")
        if error := table.find_converted_cell(row, "utterance"):
            converted_cells.append(f"{table.name}:{row.number}: {error}")
    if converted_cells:
        raise BadInput("\n".join(converted_cells[:_MAX_LISTED_CELLS]))
    for name, dialogue in dialogues.items():
        if dialogue.fields or dialogue.rows:  # otherwise it is a note below the table
            text, title, topic = (dialogue.fields.get(column, "") for column in ("article", "title", "topic"))
            article = CorpusArticle(text, title, topic)
            article.external_id, article.licence = (dialogue.fields.get(key, "") for key in ("article_id", "licence"))
            rows = _order_rows(table, name, dialogue)
            result = CorpusDialogue(name, article, [row[2] for row in rows], dialogue.fields.get("scenario", ""))
            _assign_extras(result, [dialogue.extras[row[0]] for row in rows])
            yield _normalize_dialogue(result)


def _assign_extras(dialogue: CorpusDialogue, extras: list[dict[str, str]]) -> None:
    """A column belongs to the dialogue if all its rows have one value, or if only the first has any."""
    for key, value in extras[0].items() if extras else ():
        later_values = {extra.get(key) for extra in extras[1:]}
        if later_values <= {value} or (later_values == {None} and key != "author_id"):
            dialogue.extra[key] = value
    dialogue.utterance_extras = {index: get_extra_values(extra, dialogue.extra) for index, extra in enumerate(extras)}


def _add_row(dialogue: _TableDialogue, table: Table, row: Row, cells: dict[str, str]) -> str:
    """Returns an error, or ""."""
    turn, speaker, text, author = (cells.pop(column, "") for column in ("turn", "speaker", "utterance", "author_id"))
    named_cells = enumerate(zip(table.header, map(str.strip, row.cells), strict=False))
    extra = {name.strip(): cell for index, (name, cell) in named_cells if cell and index not in table.columns.values()}
    dialogue.extras[row.number] = get_extra_values(extra | {"author_id": author}, [""])
    if text and table.columns["utterance"] not in row.merged_indexes:
        dialogue.rows.append((row.number, turn, {"speaker": speaker.upper(), "text": text}))
    if len(dialogue.rows) > MAX_UTTERANCES:
        return _("A dialogue has at most %(limit)s utterances.") % {"limit": f"{MAX_UTTERANCES:,}"}
    if any(dialogue.fields.setdefault(column, cell) != cell for column, cell in cells.items() if cell):
        return _("The article or scenario differs from that of an earlier row with this id.")
    return ""


def _order_rows(table: Table, name: str, dialogue: _TableDialogue) -> list[tuple[int, str, Utterance]]:
    """Sorts by turn number, if every row has one. Adjacent rows may share a number, as a question and its answer."""
    rows = dialogue.rows
    unattributed = [row_number for row_number, _turn, utterance in rows if not utterance["speaker"]]
    if 0 < len(unattributed) < len(rows):
        raise BadInput(f"{table.name}:{unattributed[0]}: " + _("The speaker is missing."))
    matches = [re.fullmatch(r"\D{0,8}(\d{1,9})\D{0,2}", turn) for _row_number, turn, _utterance in rows]
    numbers = [int(match[1]) for match in matches if match]
    if len(numbers) < len(rows):
        return rows
    seen_numbers = set()
    for index, number in enumerate(numbers):
        if number in seen_numbers and number != numbers[index - 1]:
            message = _("Turn %(number)s of %(id)s occurs again here. Each dialogue needs an id of its own.")
            raise BadInput(f"{table.name}:{rows[index][0]}: " + message % {"number": number, "id": name})
        seen_numbers.add(number)
    return [rows[index] for index in sorted(range(len(rows)), key=numbers.__getitem__)]
