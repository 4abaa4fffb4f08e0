"""Reads the replies of external systems: one reply per line, or records with a test pair's `id` and a `reply`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files.json import is_json_file, read_items
from duologue.files.sources import Source, apply_encoding, has_undecodable_bytes, iter_path_sources
from duologue.files.tables import SPREADSHEET_SUFFIXES, match_column_names, read_tables
from duologue.text.units import HAN
from modeling.engine.data import Pair

MAX_REPLY_FILE_BYTES = 500_000_000
MAX_REPLY_CHARACTERS = 5000

_COLUMN_ALIASES = {"id": ["id", "编号"], "reply": ["reply", "response", "hypothesis", "回复"]}
_MAX_IDS_IN_ERROR = 10


def get_file_source(path: Path, encoding: str = "") -> Source:
    sources = [] if path.is_dir() else apply_encoding(iter_path_sources([path]), encoding)
    if not sources:
        raise BadInput(_("%(name)s is a folder; give a file.") % {"name": path})
    return sources[0]


def _check_size(source: Source) -> None:
    if source.size > MAX_REPLY_FILE_BYTES:
        raise BadInput(_("%(name)s is over 500 MB, too large for replies.") % {"name": source.name})


def _check_text(source: Source, text: str) -> None:
    if has_undecodable_bytes(text):
        raise BadInput(_("%(name)s holds bytes that are not text. Save it as UTF-8.") % {"name": source.name})


def _read_lines(path: Path, encoding: str) -> list[str]:
    """A lone CR ends a line only in a file without LF. Elsewhere it is stray, and would shift every later pair."""
    source = get_file_source(path, encoding)
    _check_size(source)
    if source.size and (source.suffix in SPREADSHEET_SUFFIXES or is_json_file(source)):
        raise BadInput(
            f"{path} is JSON, JSON Lines or a spreadsheet. Give plain text with a reply on each line, "
            "or score it with `benchmark submit`."
        )
    text = source.read_text(newline="") if source.size else ""
    _check_text(source, text)
    line_end = "\n" if "\n" in text else "\r"
    lines = text.removesuffix(line_end).split(line_end) if text else []
    return [line.rstrip("\r").replace("\r", " ") for line in lines]


def read_paired_lines(hypotheses: Path, references: Path, encoding: str = "") -> tuple[list[str], list[str]]:
    """A blank line is an empty reply. Trailing blank lines are ignored, since a text editor may have added them."""
    replies, gold = _read_lines(hypotheses, encoding), _read_lines(references, encoding)
    if not any(map(str.strip, gold)):
        raise BadInput(f"{references} holds no reply.")
    line_count = max(number for lines in (replies, gold) for number, line in enumerate(lines, 1) if line.strip())
    if line_count > min(len(replies), len(gold)):
        raise BadInput(
            f"The files' lines must match: {hypotheses} has {len(replies):,} and {references} {len(gold):,}."
        )
    return replies[:line_count], gold[:line_count]


def detect_reply_language(texts: Sequence[str]) -> str:
    chinese_count = sum(bool(re.search(f"[{HAN}]", text)) for text in texts)
    nonempty_count = sum(map(bool, texts))
    return "zh" if 2 * chinese_count >= nonempty_count else "en"


def read_ordered_replies(source: Source, test_pairs: Sequence[Pair]) -> list[str]:
    """Returns one reply for each of `test_pairs`, in their order, or raises `BadInput` with the invalid ids."""
    _check_size(source)
    read_rows = _read_json_rows if is_json_file(source) else _read_table_rows
    rows = [(pair_id.strip(), reply.strip()) for pair_id, reply in read_rows(source)]
    if not rows:
        raise BadInput(_("%(name)s holds no reply. A table needs the columns id and reply.") % {"name": source.name})
    _check_text(source, "".join(chain(*rows)))
    replies = dict(rows)
    expected_ids = dict.fromkeys(pair.id.strip() for pair in test_pairs)
    id_counts = Counter(pair_id for pair_id, _reply in rows)
    invalid_ids = {
        _("Missing: %(ids)s."): [pair_id for pair_id in expected_ids if pair_id not in replies],
        _("Not in the test split: %(ids)s."): [pair_id for pair_id in replies if pair_id not in expected_ids],
        _("Given twice: %(ids)s."): [pair_id for pair_id, count in id_counts.items() if count > 1],
        _("Over 5,000 characters: %(ids)s."): [pair_id for pair_id, reply in rows if len(reply) > MAX_REPLY_CHARACTERS],
    }
    errors = [message % {"ids": _format_ids(ids)} for message, ids in invalid_ids.items() if ids]
    if errors:
        raise BadInput(" ".join([_("Each test context needs exactly one reply."), *errors]))
    return [replies[pair.id.strip()].replace("\0", "") for pair in test_pairs]


def _format_ids(ids: Sequence[str]) -> str:
    id_list = ", ".join(pair_id[:80] or '""' for pair_id in ids[:_MAX_IDS_IN_ERROR])
    if len(ids) <= _MAX_IDS_IN_ERROR:
        return id_list
    return _("%(ids)s and others, %(count)s in all") % {"ids": id_list, "count": len(ids)}


def _read_json_rows(source: Source) -> Iterator[tuple[str, str]]:
    for number, value, problem, key in read_items(source, _COLUMN_ALIASES["reply"]):
        cells = ({"id": key} if key else {}) | value if isinstance(value, dict) else {}
        column_indexes = match_column_names(list(cells), _COLUMN_ALIASES)
        fields = {field: list(cells.values())[index] for field, index in column_indexes.items()}
        if not (isinstance(fields.get("id"), str) and isinstance(fields.get("reply"), str)):
            cause = problem or _("Each item needs an id and a reply, both as text.")
            raise BadInput(f"{source.name}:{number}: {cause}")
        yield fields["id"], fields["reply"]


def _read_table_rows(source: Source) -> Iterator[tuple[str, str]]:
    for table in read_tables(source, _COLUMN_ALIASES, required=["id", "reply"]):
        for row, cells in table.read_fields():
            if error := row.error or table.find_converted_cell(row, "reply"):
                raise BadInput(f"{table.name}:{row.number}: {error}")
            yield cells["id"], cells["reply"]
