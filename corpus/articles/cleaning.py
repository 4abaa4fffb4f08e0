"""Normalizes the text, label and date fields of imported files."""

import html
import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from unicodedata import normalize

# Only whole entities: html.unescape alone would turn "&region=" into "®ion=".
_ENTITY = re.compile(r"&(?:amp;)*(?:#\d{1,7};?|#[xX][0-9a-fA-F]{1,6};?|[A-Za-z][A-Za-z0-9]{1,30};|nbsp)")
_HIDDEN_ELEMENT = re.compile(
    r"<(script|style|head|noscript|iframe|svg)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|<!doctype[^<>]*>",
    re.IGNORECASE | re.DOTALL,
)
_BLOCK_TAG = re.compile(
    r"</?(?:p|br|hr|div|li|h[1-6]|section|article|header|footer|main|aside|nav|blockquote|pre|center|figure|figcaption"
    r"|table|caption|tr|d[ltd]|html|body)(?:\s[^<>]*)?/?>",
    re.IGNORECASE,
)
_CELL_END = re.compile(r"</t[dh]>\s*", re.IGNORECASE)
_INLINE_TAG = re.compile(
    r"</?(?:[abiusq]|em|strong|span|font|img|ul|ol|su[bp]|small|big|code|mark|del|ins|cite|abbr|time|label|wbr|o:p"
    r"|t[dh]|thead|tbody|tfoot|col|colgroup|video|audio|source|picture|embed|link|meta)(?:\s[^<>]*)?/?>",
    re.IGNORECASE,
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")  # a `+` would double its time

_NULL_VALUES = {"", "-", "--", "/", "n/a", "na", "nan", "nat", "none", "null", "无", "未知"}
_REPUBLIC_ERA = re.compile(r"(?:(?:中[华華])?民[国國]\s*(\d{2,3})|(1\d\d)(?=\D))")  # Taiwan counts years from 1912
_YEAR_FIRST = re.compile(r"(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)|(\d{4})(\d\d)(\d\d)(?:\d{6})?$")
_EXCEL_EPOCH = date(1899, 12, 30)


def _unescape_entity(entity: re.Match[str]) -> str:
    return html.unescape(re.sub(r"^&(?:amp;)+(?=.)", "&", entity[0]))


def clean_plain_text(text: str) -> str:
    """Removes control characters, indentation and blank lines."""
    return _strip_lines(_CONTROL.sub("", text))


def _strip_lines(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.replace("\xa0", " ").splitlines())))


def clean_text(text: str) -> str:
    """Like `clean_plain_text`, and also decodes entities and removes markup."""
    text = _CONTROL.sub("", text)
    if "&" in text:
        text = _CONTROL.sub("", _ENTITY.sub(_unescape_entity, text))
    if "<" in text and ("</" in text or _BLOCK_TAG.search(text)):
        text = _CELL_END.sub(" ", _HIDDEN_ELEMENT.sub("", text))
        text = _INLINE_TAG.sub("", _BLOCK_TAG.sub("\n", text))
    return _strip_lines(text)


def clean_line(text: str) -> str:
    return " ".join(clean_text(text).split()) if text else ""


def clean_label(text: str) -> str:
    label = clean_line(text)[:100]
    return "" if label.lower() in _NULL_VALUES else label


class ParsedDate(NamedTuple):
    """A date parsed day first and month first; None where that order is invalid."""

    day_first: date | None
    month_first: date | None


def parse_article_date(value: str) -> ParsedDate:
    """Raises ValueError if `value` is not a complete date."""
    value = normalize("NFKC", value[:100]).strip().lstrip("'")
    if match := _REPUBLIC_ERA.match(value):
        value = f"{int(match[1] or match[2]) + 1911}{value[match.end() :]}"
    if value.lower() in _NULL_VALUES:
        return ParsedDate(None, None)
    try:
        unambiguous = _parse_unambiguous_date(value)
        return ParsedDate(unambiguous, unambiguous) if unambiguous else _parse_free_form_date(value)
    except (ArithmeticError, OSError) as error:
        raise ValueError(value) from error


def _parse_unambiguous_date(value: str) -> date | None:
    if match := _YEAR_FIRST.match(value) or _YEAR_FIRST.match(re.sub(r"^\D{1,12}(?=\d{4}\D)", "", value)):
        return date(*(int(group) for group in match.groups() if group))
    if re.fullmatch(r"\d{5}(\.\d+)?", value):
        return _EXCEL_EPOCH + timedelta(days=int(float(value)))
    if re.fullmatch(r"\d{10}(\d{3})?", value):
        return datetime.fromtimestamp(int(value[:10]), UTC).date()
    return None


def _parse_free_form_date(value: str) -> ParsedDate:
    from dateutil.parser import parse

    day_first = parse(value, dayfirst=True, default=datetime(2000, 1, 1), ignoretz=True).date()
    month_first = parse(value, dayfirst=False, default=datetime(2000, 1, 1), ignoretz=True).date()
    # If another default changes the result, `value` lacks its year, month or day.
    with_other_default = parse(value, dayfirst=False, default=datetime(2004, 3, 3), ignoretz=True).date()
    if month_first != with_other_default:
        raise ValueError(value)
    numeric_match = re.match(r"(\d{1,2})[-/. ](\d{1,2})[-/. ]\d", value)
    if not numeric_match:
        return ParsedDate(month_first, month_first)
    return ParsedDate(
        day_first if int(numeric_match[2]) <= 12 else None, month_first if int(numeric_match[1]) <= 12 else None
    )
