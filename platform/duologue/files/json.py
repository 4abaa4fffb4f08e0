"""Streaming readers for JSON and JSON Lines files."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import orjson
from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files.json_shapes import RecordFinder
from duologue.files.limits import MAX_JSON_CHARACTERS, MAX_JSON_DEPTH
from duologue.files.sources import Source, has_undecodable_bytes

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".jl", ".jsonlines")

_TEXT_SUFFIXES = (".txt", ".text", ".md", "")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGES = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))


class JsonItem(NamedTuple):
    number: int  # the line of JSON Lines, or the position in an array
    value: Any
    error: str = ""
    key: str = ""  # in an object that maps ids to records


class _DepthCheck:
    """Follows the nesting of JSON text, chunk by chunk. Deep nesting takes parsers quadratic memory or their stack."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._depth = 0
        self._is_in_string = False
        self._pending_backslash = b""

    def feed(self, chunk: bytes) -> None:
        chunk = _ESCAPE.sub(b"", self._pending_backslash + chunk)
        self._pending_backslash = b"\\" * chunk.endswith(b"\\")
        parts = chunk.split(b'"')
        brackets = b"".join(parts[self._is_in_string :: 2]).translate(None, _NOT_BRACKETS)
        self._is_in_string ^= len(parts) % 2 == 0
        depths = list(accumulate(map(_DEPTH_CHANGES.__getitem__, brackets), initial=self._depth))
        self._depth = depths[-1]
        if max(depths) > MAX_JSON_DEPTH:
            message = _("%(name)s is nested more than %(limit)s levels deep.")
            raise BadInput(message % {"name": self._source.name, "limit": MAX_JSON_DEPTH})


class _Utf8Reader:
    def __init__(self, source: Source, stream: io.TextIOWrapper) -> None:
        self._stream = stream
        self._depth_check = _DepthCheck(source)

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size).encode(errors="surrogatepass")
        self._depth_check.feed(chunk)
        return chunk


def is_json_file(source: Source) -> bool:
    """Detect JSON by the suffix or, for a text file, by its first characters."""
    if source.suffix not in _TEXT_SUFFIXES:
        return source.suffix in (".json", *JSON_LINES_SUFFIXES)
    with source.open_text() as stream:
        return bool(_JSON_START.match(stream.read(1000)))


def read_items(source: Source, record_keys: Collection[str]) -> Iterator[JsonItem]:
    """Yield the records of `source`: the objects that have one of `record_keys`, however they are wrapped."""
    finder = RecordFinder(record_keys)
    for item in _read_values(source):
        records = finder.find_records(item.value)
        if records is None:
            yield item
        else:
            first_number = item.number if len(records) == 1 else 1
            for number, (key, record) in enumerate(records, first_number):
                yield JsonItem(number, record, key=key)


def _parse_json(source: Source, text: str) -> Any:
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        depth_check = _DepthCheck(source)
        for start in range(0, len(text), 2**16):
            depth_check.feed(text[start : start + 2**16].encode(errors="surrogatepass"))
    return orjson.loads(text)


def _read_values(source: Source) -> Iterator[JsonItem]:
    """Yield the items of an array, the lines of JSON Lines, or the file's single object."""
    with source.open_text() as stream:
        head = stream.read(100_000).lstrip()
        stream.seek(0)
        if head.startswith("["):
            yield from _read_array(source, stream)
        elif source.suffix in JSON_LINES_SUFFIXES or head.split("\n", 1)[0].rstrip().endswith("}"):
            yield from _read_lines(source, stream)
        elif head:
            yield from _read_document(source, stream)


def _read_array(source: Source, stream: io.TextIOWrapper) -> Iterator[JsonItem]:
    import ijson

    number = 0
    try:
        for number, value in enumerate(ijson.items(_Utf8Reader(source, stream), "item", use_float=True), 1):
            yield JsonItem(number, value)
    except (ijson.JSONError, UnicodeError) as error:
        raise BadInput(
            _("%(name)s is not valid JSON after item %(number)s.") % {"name": source.name, "number": number}
        ) from error


def _read_lines(source: Source, stream: io.TextIOWrapper) -> Iterator[JsonItem]:
    for number, line in enumerate(source.iter_lines(stream, MAX_JSON_CHARACTERS), 1):
        if not line.isspace():
            try:
                yield JsonItem(number, _parse_json(source, line))
            except orjson.JSONDecodeError as error:
                yield JsonItem(number, None, _describe_line_error(number, line, error))


def _describe_line_error(number: int, line: str, error: orjson.JSONDecodeError) -> str:
    if line.startswith("{") and not line.endswith(("\n", "}")):
        return _("The file is cut off in line %(number)s.") % {"number": number}
    if has_undecodable_bytes(line):
        return _("Some bytes here are not text in the file's encoding.")
    return _("This is not valid JSON: %(cause)s.") % {"cause": error.msg}


def _read_document(source: Source, stream: io.TextIOWrapper) -> Iterator[JsonItem]:
    first_line = stream.readline(MAX_JSON_CHARACTERS)
    stream.seek(0)
    if first_line.rstrip().endswith("}"):
        yield from _read_lines(source, stream)
        return
    text = stream.read(MAX_JSON_CHARACTERS)
    if stream.read(1):
        raise BadInput(_("%(name)s is too large for one JSON object. Save it as JSON Lines.") % {"name": source.name})
    try:
        yield JsonItem(1, _parse_json(source, text))
    except orjson.JSONDecodeError as error:
        raise BadInput(
            _("%(name)s is not valid JSON at line %(number)s.") % {"name": source.name, "number": error.lineno}
        ) from error
