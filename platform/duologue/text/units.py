"""Units: the normalized tokens in which the rules compare text. Stored text is never changed."""

import re
import unicodedata
from functools import cache
from importlib.metadata import version
from typing import Any

import regex

type Span = tuple[int, int]

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNIT = re.compile(f"[{HAN}]|[^\\W_{HAN}]+")
_CHINESE = re.compile(f"[{HAN}]")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{M}\p{Cf}[\p{Cc}--\s]]", regex.V1)


@cache
def _load_converters() -> list[Any]:
    from opencc import OpenCC

    return [OpenCC(name) for name in ("t2s", "tw2s", "hk2s", "s2tw", "tw2s")]


def convert_to_simplified(text: str) -> str:
    """Convert `text` to simplified Chinese word by word. Unlike that of `fold`, the result is correct Chinese."""
    return _load_converters()[0].convert(text)


def _get_canonical_form(character: str) -> str:
    # Two round trips through the converters map all variants of a character to the same one.
    for converter in _load_converters() * 2:
        character = converter.convert(character)
    return character


class _FoldTable(dict[int, str]):
    """A lazy translation table. Characters fold independently of their neighbours, so that offsets map back."""

    def __missing__(self, code: int) -> str:
        normalized = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", chr(code)).casefold())
        visible = _INVISIBLE.sub("", normalized)
        self[code] = folded = _CHINESE.sub(lambda match: _get_canonical_form(match[0]), visible)
        return folded


_FOLD_TABLE = _FoldTable()


def fold_text(text: str) -> str:
    """Removes differences of width, case, accent and traditional form, and invisible characters."""
    return text.translate(_FOLD_TABLE)


@cache
def get_fold_signature() -> str:
    """The versions of the tables that `fold` reads. Whatever is stored from folded text is valid only under these."""
    return f"unicode-{unicodedata.unidata_version} regex-{version('regex')} opencc-{version('opencc')}"


def split_units(text: str) -> list[str]:
    return _UNIT.findall(fold_text(text))


def get_source_indexes(text: str) -> list[int]:
    """For each character of `fold(text)`, return the index of its source character in `text`."""
    return [index for index, character in enumerate(text) for _ in _FOLD_TABLE[ord(character)]]


def find_unit_spans(text: str) -> list[Span]:
    """Return the span in the original `text` of each of `units(text)`."""
    source_indexes = get_source_indexes(text)
    return [
        (source_indexes[match.start()], source_indexes[match.end() - 1] + 1)
        for match in _UNIT.finditer(fold_text(text))
    ]


def count_visible_characters(text: str) -> int:
    """Count the characters of `text`, excluding whitespace."""
    return sum(map(len, text.split()))
