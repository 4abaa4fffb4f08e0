"""Finds phone, ID card, passport and bank card numbers, e-mail addresses and chat ids."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from duologue.text.units import fold_text, get_source_indexes

MASK = "***"

_MAX_SEPARATE_DETECTIONS = 200  # in one dialogue

# Numbers are also written in Chinese numerals: 幺三八. The mapping is one to one, which preserves offsets.
_NUMERALS_TO_DIGITS = str.maketrans("〇零一幺二三四五六七八九", "001123456789")
_SEPARATOR = r"[ .\-–—]{0,2}"
_ID_PREFIX = r"[号是就为叫吧呀啊码发给你哈id :：,，=\-]{0,8}"
_FILLER = r"[^\d。!?\n]{0,20}?"  # everyday words between a keyword and its number or id
_PRODUCT_NAMES = r"(?:iphone|ipad|ios|android|windows|mate|nova|galaxy|pixel|covid)-?\d{1,2}(?!\d)"
_PATTERNS = {
    "id_card": r"(?<!\d)(\d{6} ?(?:19|20)\d\d(?:0\d|1[012])[0-3]\d ?\d{3}[\dx])(?!\d)",
    "email": r"(?<![a-z0-9._%+\-])([a-z0-9._%+\-]{1,64} ?@ ?"
    r"[a-z0-9\-]{1,63}(?:[.。][a-z0-9\-]{1,63}){0,3}[.。][a-z]{2,12})",
    "qq": rf"(?:qq|扣扣|企鹅号){_ID_PREFIX}([1-9]\d{{4,11}})(?!\d)",
    "wechat": rf"(?:微信|威信|薇信|(?<![a-z])(?:wechat|weixin|vx|wx|v信)){_FILLER}"
    rf"(?<![a-z0-9_])(?!{_PRODUCT_NAMES})([a-z](?=[a-z]*[\d_])[a-z0-9_\-]{{5,29}}|[a-z]+-[a-z0-9_\-]{{3,25}})(?![a-z0-9_\-])",
    "wechat_word": rf"(?:微信(?:[账帐]?号码?|名|id|是|:|搜索?)|wechat (?:id|account|name))(?: is\b)?{_ID_PREFIX}"
    r"(?<![a-z])([a-z]{6,20})",
    "bank_card": r"(?<![\d.])([3-69]\d{3}(?:[ \-]?\d{4}){3}(?:[ \-]?\d{1,3})?|3[47]\d\d[ \-]?\d{6}[ \-]?\d{5})(?!\d)",
    "passport": r"(?<![a-z0-9])((?:e[a-z\d]|g\d)\d{7})(?![a-z0-9])",
    "passport_word": rf"(?:护照|通行证|passport){_FILLER}(?<![a-z0-9])([a-z]{{0,2}}\d{{7,9}})(?![a-z0-9])",
    "phone": rf"(?<!\d)((?:\+?86{_SEPARATOR})?1[3-9](?:{_SEPARATOR}\d){{9}}"
    rf"|\(?0\d{{2,3}}\)?{_SEPARATOR}[2-9]\d{{2,3}}{_SEPARATOR}\d{{4}}"
    rf"|(?:\+1{_SEPARATOR})?\(?[2-9]\d\d\)?[ .\-]\d{{3}}[.\-]\d{{4}}|\+\d(?:{_SEPARATOR}\d){{8,13}})(?!\d)",
    "phone_word": rf"(?:电话|座机|固话|号码|致电|拨打|打我|phone|landline|call me|my number){_FILLER}"
    r"(?<![\d\-])([2-9]\d{2,3}[ \-]?\d{4})(?![\d元万块])",
}
_COMPILED_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}
# Every pattern needs one of these. They are tested on unfolded text too, so they allow for width, case and script.
_NUMERALS = r"\d⓪①-⑨〇零一幺二三四五六七八九"
_RESTS_BY_FIRST_CHARACTER = {
    _NUMERALS: rf"(?:\W{{0,3}}[{_NUMERALS}]){{4}}",
    "@＠": "",
    "微威薇vVｖＶ": r"\W?[信xXｘＸ]",
    "wWｗＷ": "(?:[xXｘＸ]|[eEｅＥ][cCiIｃｉ][hHxXｈｘ])",
}
# `re` skips ahead quickly only if a pattern starts with one character class.
_PREFILTER = re.compile(
    f"[{''.join(_RESTS_BY_FIRST_CHARACTER)}]"
    f"(?:{'|'.join(f'(?<=[{first}]){rest}' for first, rest in _RESTS_BY_FIRST_CHARACTER.items())})"
)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class PersonalData(NamedTuple):
    kind: str
    start: int
    end: int


def may_hold_personal_data(text: str) -> bool:
    return bool(_PREFILTER.search(text))


def find_personal_data(text: str) -> list[PersonalData]:
    folded = fold_text(text)
    if not may_hold_personal_data(folded):
        return []
    source_indexes = get_source_indexes(text)
    is_covered = bytearray(len(text))
    detections: list[PersonalData] = []
    # Search with and without converting numerals: as a digit, the 一 of "…5678一会儿" would break the match.
    for variant in dict.fromkeys([folded, folded.translate(_NUMERALS_TO_DIGITS)]):
        for kind, pattern in _COMPILED_PATTERNS.items():
            for match in pattern.finditer(variant):
                start, end = source_indexes[match.start(1)], source_indexes[match.end(1) - 1] + 1
                if not any(is_covered[start:end]):
                    is_covered[start:end] = b"\1" * (end - start)
                    detections.append(PersonalData(kind.removesuffix("_word"), start, end))
    return sorted(detections, key=lambda detection: detection.start)


def _normalize_identifier(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", fold_text(text)).translate(_NUMERALS_TO_DIGITS)


class PublicText:
    """An article. What it prints is public, however an utterance spaces or punctuates it."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _normalized(self) -> str:
        return _normalize_identifier(self._text)

    def find_private_data(self, texts_by_key: Mapping[Any, str]) -> list[dict[str, Any]]:
        """Scans a dialogue. If it has more detections than a reviewer would read, each text's become one span."""
        detections_by_key = {key: self._find_in_text(text) for key, text in texts_by_key.items()}
        if sum(map(len, detections_by_key.values())) > _MAX_SEPARATE_DETECTIONS:
            detections_by_key = {
                key: [detections[0]._replace(end=detections[-1].end)]
                for key, detections in detections_by_key.items()
                if detections
            }
        return [
            {"key": key, "start": start, "end": end, "what": kind}
            for key, detections in detections_by_key.items()
            for kind, start, end in detections
        ]

    def _find_in_text(self, text: str) -> list[PersonalData]:
        return [
            item
            for item in find_personal_data(text)
            if _normalize_identifier(text[item.start : item.end]) not in self._normalized
        ]


def mask_spans(text: str, spans: list[tuple[int, int]]) -> str:
    """Replace each group of overlapping `spans` in `text` by MASK, whose fixed length hides the original length."""
    fragments = []
    offset = 0
    for start, end in sorted(spans):
        if start >= offset:
            fragments += [text[offset:start], MASK]
        offset = max(offset, end)
    return "".join([*fragments, text[offset:]])


def mask_personal_data(text: str) -> str:
    return mask_spans(text, [(item.start, item.end) for item in find_personal_data(text)])
