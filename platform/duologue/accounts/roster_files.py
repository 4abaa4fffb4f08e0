"""Reads a roster from a table, or from pasted text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from django.utils.translation import gettext as _

from duologue.accounts.models import Role
from duologue.errors import BadInput
from duologue.files.rows import Row
from duologue.files.sources import Source, build_memory_source
from duologue.files.tables import Table, match_column_names, normalize_column_name, read_tables
from duologue.text.units import HAN

MAX_ROSTER_ROWS = 2_000

_COLUMN_ALIASES = {
    field: [normalize_column_name(alias) for alias in aliases.split()]
    for field, aliases in {
        "username": "username login loginname account user userid 用户名 登录名 账号 帐号 账户 工号",
        "name": "name fullname displayname realname 姓名 名字 昵称",
        "role": "role roles position jobtitle 角色 身份 岗位 职位 职务",
        "team": "team teamname group groupname supplier vendor department 团队 小组 组别 分组 所属团队 供应商 部门",
    }.items()
}
_ROLE_ALIASES = {
    **dict.fromkeys(["annotator", "annotators", "标注员", "标注", "标注人员"], Role.ANNOTATOR),
    **dict.fromkeys(["reviewer", "reviewers", "审核员", "审核", "审核人员", "质检员", "质检"], Role.REVIEWER),
    **dict.fromkeys(["lead", "leader", "teamlead", "teamleader", "组长", "小组长", "团队负责人"], Role.LEAD),
    **dict.fromkeys(["admin", "administrator", "管理员"], Role.ADMIN),
}
_ROLE = "|".join(sorted(_ROLE_ALIASES, key=len, reverse=True))
_JOINED_ROLES = re.compile(rf"\b({_ROLE})、(?=(?:{_ROLE})\b)", re.IGNORECASE)
_TEAM_LEAD = re.compile(r"\bteam[ -](lead(?:er)?)\b", re.IGNORECASE)
_MARKDOWN_RULE = re.compile(r"[\s|:+]*-[\s|:+-]*")
_LIST_MARKER = re.compile(r"^\s*(?:[-*•]\s+|\d{1,4}(?:[.)）](?:\s+|(?=[^\x00-\x7f]))|、))")
_CHINESE_SECOND_WORD = re.compile(rf"\s*\S+\s+[{HAN}]")


class RosterEntry(NamedTuple):
    row_number: int
    username: str
    name: str
    roles: list[str]
    team: str
    error: str = ""


class Roster(NamedTuple):
    entries: list[RosterEntry]
    ignored_columns: list[str]


def _is_role(cell: str) -> bool:
    return normalize_column_name(cell) in _ROLE_ALIASES


def _is_space_delimited(line: str) -> bool:
    """A username may contain spaces, so they delimit cells only around a role, a column name or a Chinese name."""
    words = line.split()
    is_header = len(match_column_names(words, _COLUMN_ALIASES)) > 1 and not match_column_names([line], _COLUMN_ALIASES)
    return is_header or any(map(_is_role, words[1:])) or bool(_CHINESE_SECOND_WORD.match(line))


def _convert_punctuation(line: str) -> str:
    """Replace the strongest Chinese delimiter in `line` by commas. `NAME（ROLE）` and `NAME：ROLE` have two cells."""
    line = re.sub(rf"\s*[（(:：]\s*((?:{_ROLE})(?:\+(?:{_ROLE}))*)\b[）)]?", r",\1", line, flags=re.IGNORECASE)
    return re.sub("[，；]" if re.search("[,，;；]", line) else "、", ",", line)


def build_pasted_source(text: str) -> Source:
    """Convert `text` to a delimited file. It may be a Markdown table or list, or use Chinese commas or spaces."""
    text = _JOINED_ROLES.sub(r"\1+", text)
    lines = ["" if _MARKDOWN_RULE.fullmatch(line) else _LIST_MARKER.sub("", line) for line in text.splitlines()]
    if "|" in text:
        lines = [line.strip().removeprefix("|").replace("|", "\t") for line in lines]
    elif "\t" not in text:
        lines = [_convert_punctuation(line) for line in lines]
        if any(_is_space_delimited(_TEAM_LEAD.sub(r"\1", line)) for line in lines if not re.search("[,;]", line)):
            lines = [
                line if re.search("[,;]", line) else ",".join(_TEAM_LEAD.sub(r"\1", line).split()) for line in lines
            ]
    return build_memory_source("pasted.csv", "\n".join(lines).encode("utf-8-sig"))


def read_roster(source: Source) -> Roster:
    roster = Roster([], [])
    for table in read_tables(source, _COLUMN_ALIASES, holds_data=_has_role_cell, guess_header=_reject_data_row):
        roster.entries.extend(islice(_read_entries(table), MAX_ROSTER_ROWS + 1))
        used_indexes = table.columns.values()
        roster.ignored_columns.extend(
            cell for index, cell in enumerate(table.header) if cell.strip() and index not in used_indexes
        )
        if len(roster.entries) > MAX_ROSTER_ROWS:
            raise BadInput(_("A table takes at most %(limit)s people.") % {"limit": MAX_ROSTER_ROWS})
    if not roster.entries:
        raise BadInput(
            _("The table lists nobody. In a workbook with several sheets, it needs a header such as “username”.")
        )
    return roster


def _has_role_cell(rows: Sequence[Row]) -> bool:
    return any(_is_role(cell) for row in rows for cell in row.cells[1:])


def _reject_data_row(rows: Sequence[Row], header_index: int | None) -> int | None:
    """A person's row can contain a column name, as in a team called "Group". No header follows or holds a role."""
    return None if header_index is None or _has_role_cell(rows[: header_index + 1]) else header_index


def _read_entries(table: Table) -> Iterator[RosterEntry]:
    for row, cells in table.read_fields():
        error = row.error
        if not table.header:
            second_cell_roles, other_words = _split_roles("".join(row.cells[1:2]))
            has_role_second = second_cell_roles and not other_words
            fields = ["username", "role", "team"] if has_role_second else ["username", "name", "role", "team"]
            cells = dict(zip(fields, row.cells, strict=False))
            if any(map(str.strip, row.cells[len(fields) :])):
                error = error or _("The row has too many cells. Add a header: username, name, role, team.")
        username, name, role_cell, team = (cells.get(field, "").strip() for field in _COLUMN_ALIASES)
        roles, unknown_names = _split_roles(role_cell)
        if unknown_names:
            message = _("“%(role)s” is no role: use annotator, reviewer, lead or admin.")
            error = error or message % {"role": unknown_names[0]}
        elif any(map(_is_role, username.split()[1:])):
            error = error or _("The username contains a role. Separate all cells in the same way.")
        elif _is_role(team):
            error = error or _("“%(team)s” is a role, not a team. Join several roles with +.") % {"team": team}
        yield RosterEntry(row.number, username or name, name, roles or [Role.ANNOTATOR], team, error)


def _split_roles(cell: str) -> tuple[list[str], list[str]]:
    """Return the roles that `cell` names, and its words that are no role."""
    words = re.findall(r"\w+", re.sub(r"\band\b|[和兼]", " ", _TEAM_LEAD.sub(r"\1", cell)))
    roles = dict.fromkeys(_ROLE_ALIASES[normalize_column_name(word)] for word in words if _is_role(word))
    return list(roles), [word for word in words if not _is_role(word)]
