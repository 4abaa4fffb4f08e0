"""Reads the files that are not tables: plain text, documents, web pages, and dumps of `<doc>` elements."""

import re
from collections.abc import Iterator

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from corpus.articles.cleaning import clean_line, clean_plain_text
from corpus.articles.passages import LengthRange, split_passages
from corpus.articles.records import COLUMN_NAMES, IDENTITY_COLUMNS, Record
from corpus.digests import compute_digest
from duologue.errors import BadInput
from duologue.files.blocks import Block
from duologue.files.documents import read_document, read_markdown
from duologue.files.limits import MAX_FIELD_CHARACTERS, MEGABYTE
from duologue.files.sources import Source, has_undecodable_bytes
from duologue.files.tables import match_column_names
from duologue.text.units import count_visible_characters

MAX_SINGLE_ARTICLE_BYTES = 20 * MEGABYTE
DOCUMENT_DUMP_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?(?:<\w+>\s*)?<doc[\s>]", re.IGNORECASE)

_MAX_LISTED_PAGES = 20
_MAX_PAGE_TAGS = 20_000
_SENTENCE_END = tuple("。.；;，,：:")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.{0,10000}?)\n\1[ \t]*\n", re.DOTALL)
_FRONT_MATTER_FIELD = re.compile(r"""^([\w-]{1,40}) ?[:=](?:[ \t]*\n[ \t]*-)?[ \t]*(.*)""", re.MULTILINE)
_DOCUMENT_END = re.compile("</doc>", re.IGNORECASE)
_DOCUMENT_START = re.compile(r"<doc(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r'\s(\w+)="([^"]*)"')
_OPENING_TAG = re.compile(r"\s*<(\w{1,40})>")
_TABLE_RULE = re.compile(r"^[|:\- ]*---[|:\- ]*$", re.MULTILINE)


def _read_whole_text(source: Source) -> str:
    if source.size > MAX_SINGLE_ARTICLE_BYTES:
        raise BadInput(_("%(name)s is over 20 MB, too large for one article.") % {"name": source.name})
    return source.read_text()


def _build_file_record(source: Source, **cells: str) -> Record:
    return Record(str(source.name), 0, {"label": source.name.parent.name, **cells}, IDENTITY_COLUMNS)


def _select_known_fields(cells: dict[str, str]) -> dict[str, str]:
    values = list(cells.values())
    return {field: values[index] for field, index in match_column_names(list(cells), COLUMN_NAMES).items()}


def _is_title(line: str) -> bool:
    max_length = 120 if line.isascii() else 50
    return len(line.split()) <= 20 and len(line) <= max_length and not line.rstrip().endswith(_SENTENCE_END)


def _read_front_matter(source: Source) -> tuple[dict[str, str], str]:
    """Returns its fields, and the text after it."""
    text = _read_whole_text(source).strip()
    front_matter = _FRONT_MATTER.match(text)
    if not front_matter:
        return {}, text
    cells = {key: _parse_scalar(value) for key, value in _FRONT_MATTER_FIELD.findall(front_matter[2])}
    return _select_known_fields(cells), text[front_matter.end() :].strip()


def _separate_title(fields: dict[str, str], text: str) -> dict[str, str]:
    """Adds `text` to `fields`. Unless they have another title, a short first line is the title."""
    first_line, _newline, body = text.partition("\n")
    if body and (fields.get("title") == first_line or ("title" not in fields and _is_title(first_line))):
        return fields | {"title": first_line, "text": body}
    return fields | {"text": text}


def read_text_document(source: Source) -> Record:
    return _build_file_record(source, **_separate_title(*_read_front_matter(source)))


def read_markdown_records(source: Source, lengths: LengthRange | None) -> Iterator[Record]:
    fields, text = _read_front_matter(source)
    if has_undecodable_bytes(text):
        raise BadInput(_("Some bytes here are not text in the file's encoding."))
    fields = {name: clean_line(value) for name, value in fields.items()}
    yield from _build_document_records(source, fields, read_markdown(source, text).blocks, lengths)


def read_binary_document_records(source: Source, lengths: LengthRange | None) -> Iterator[Record]:
    document = read_document(source)
    yield from _build_document_records(source, {}, document.blocks, lengths)
    if document.scanned_pages:
        pages = Truncator(", ".join(map(str, document.scanned_pages))).words(_MAX_LISTED_PAGES)
        raise BadInput(_("These pages have no text layer, so they were left out: %(pages)s") % {"pages": pages})


def _build_document_records(
    source: Source, fields: dict[str, str], blocks: list[Block], lengths: LengthRange | None
) -> Iterator[Record]:
    """One record, or one for each passage of a document that is too long for `lengths`."""
    blocks = [block._replace(text=text) for block in blocks if (text := clean_plain_text(block.text))]
    full_text = "\n".join(block.text for block in blocks)
    cells = _separate_title(fields, full_text)
    if lengths is None or count_visible_characters(cells["text"]) <= lengths.maximum:
        yield _build_file_record(source, **cells)._replace(is_plain_text=True)
        return
    first_block, *other_blocks = blocks
    is_first_section = any(0 < block.heading_level <= first_block.heading_level for block in other_blocks)
    if cells.get("title") == first_block.text and not is_first_section:
        title, blocks = first_block.text, other_blocks
    else:
        title = fields.get("title") or source.name.stem
    document_id = f"{compute_digest('document', full_text):016x}"
    for number, passage in enumerate(split_passages(title, blocks, lengths), 1):
        record = _build_file_record(source, **fields | passage._asdict())
        yield record._replace(number=number, is_plain_text=True, document_id=document_id)


def _parse_scalar(value: str) -> str:
    """Of a list, returns the first item."""
    value = value.strip()
    return (value[1:-1].split(",")[0].strip() if value.startswith("[") else value).strip("\"'")


def read_web_page(source: Source) -> Record:
    from trafilatura import bare_extraction

    markup = _read_whole_text(source).encode(errors="replace").decode()
    if markup.count("<") > _MAX_PAGE_TAGS:
        message = _("%(name)s has more than %(limit)s tags, too many for one article.")
        raise BadInput(message % {"name": source.name, "limit": f"{_MAX_PAGE_TAGS:,}"})
    page = bare_extraction(
        markup,
        with_metadata=True,
        include_comments=False,
        date_extraction_params={"extensive_search": False, "original_date": True},
    )
    title, text, url, date = (getattr(page, name, None) or "" for name in ("title", "text", "url", "date"))
    lines = _TABLE_RULE.sub("", text.removeprefix(title + "\n")).split("\n")
    text = "\n".join(" ".join(map(str.strip, line.split("|"))) if line.startswith("|") else line for line in lines)
    return _build_file_record(source, title=title, text=text, url=url, date=date)


def read_document_dump(source: Source) -> Iterator[Record]:
    """Sogou's corpora have an element for each field, and WikiExtractor has attributes. Neither is valid XML."""
    unparsed = ""
    number = 0
    with source.open_text() as stream:
        while chunk := stream.read(2**18):
            *documents, unparsed = _DOCUMENT_END.split(unparsed + chunk)
            for document in documents:
                number += 1
                yield Record(str(source.name), number, _parse_dump_document(document), IDENTITY_COLUMNS)
            if len(unparsed) > MAX_FIELD_CHARACTERS:
                break
    if _DOCUMENT_START.search(unparsed):
        yield Record(str(source.name), number + 1, {}, {}, _("This <doc> is not closed."))


def _parse_dump_document(document: str) -> dict[str, str]:
    start = _DOCUMENT_START.search(document)
    cells = dict(_ATTRIBUTE.findall(start[1] or "")) if start else {}
    position = start.end() if start else 0
    while (tag := _OPENING_TAG.match(document, position)) and (end := document.find(f"</{tag[1]}>", tag.end())) >= 0:
        cells[tag[1]] = document[tag.end() : end].strip().removeprefix("<![CDATA[").removesuffix("]]>")
        position = end + len(f"</{tag[1]}>")
    fields = _select_known_fields(cells)
    return {"text": document[position:].strip().removeprefix(fields.get("title", "") + "\n")} | fields
