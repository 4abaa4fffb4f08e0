"""Converts numerals of any spelling to values: 12,000, 1.2万, 一万二 and "twelve thousand" are one number."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_HAN_DIGITS = {character: value for value, character in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}
_SMALL_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: value for value, word in enumerate(_SMALL_WORDS.split())}
_WORD_VALUES |= {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
_MULTIPLIERS = {
    "十": 10, "百": 100, "千": 1e3, "万": 1e4, "亿": 1e8,
    "dozen": 12, "hundred": 100, "thousand": 1e3, "grand": 1e3,
    "million": 1e6, "billion": 1e9, "trillion": 1e12,
    "k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9,
}  # fmt: skip

DIGITS = r"(?:[0-9]{1,3}(?:,[0-9]{3}){1,5}(?![0-9])|[0-9]{1,18})(?:\.[0-9]{1,9})?"
HAN_DIGIT = f"[{''.join(_HAN_DIGITS)}]"
_WORD = rf"(?:{'|'.join(_WORD_VALUES)})\b"
_WORD_MULTIPLIER = r"(?:dozen|hundred|thousand|grand|[mb]illion|trillion)\b"
_HAN_INTEGER = rf"(?:{HAN_DIGIT}|十)(?:{HAN_DIGIT}|[十百千万亿]|[多余](?=[万亿])){{0,15}}"
NUMERAL = (
    rf"(?:{DIGITS}(?:[多余]?[百千万亿]{{1,2}}(?![米克瓦])(?:[0-9]{{1,4}}[千万]?)?"
    rf"|[ -]?{_WORD_MULTIPLIER}|(?:k|[mb]n)(?![a-z]))?"
    rf"|{_HAN_INTEGER}(?:点{HAN_DIGIT}{{1,4}}(?![十刻])[万亿]?)?"
    rf"|(?<![a-z])(?:{_WORD}(?: point {_WORD})?|(?:half )?a(?= {_WORD_MULTIPLIER}))"
    rf"(?: {_WORD_MULTIPLIER}(?:(?: and)? {_WORD})?|(?<=ty)[ -]{_WORD}){{0,6}})"
)
_TOKEN = re.compile(rf"{DIGITS}|{HAN_DIGIT}+(?:点{HAN_DIGIT}+)?|[十百千万亿]|[a-z]+")


class Numeral(NamedTuple):
    value: float
    step: float  # the place value of the last significant digit: 1,000 for 1.2万


def _parse_digit_string(token: str) -> Numeral:
    digits = "".join(str(_HAN_DIGITS.get(character, character)) for character in token.replace("点", "."))
    whole, _point, decimals = digits.replace(",", "").partition(".")
    exponent = -len(decimals) if decimals else len(whole) - len(whole.rstrip("0") or "0")
    return Numeral(float(f"{whole}.{decimals}"), 10.0**exponent)


@lru_cache(maxsize=2**14)
def parse_numeral(text: str) -> Numeral:
    """`text` matches `NUMERAL`."""
    groups: list[float] = []  # in descending order of magnitude
    pending = 0.0
    step = 1.0
    last_multiplier = 1.0
    tokens = _TOKEN.findall(text)
    for previous_token, token in pairwise(["", *tokens]):
        if previous_token == "point":
            pending, step = pending + _WORD_VALUES[token] / 10, 0.1
        elif token == "half":
            pending, step = 0.5, 0.1
        elif token in _MULTIPLIERS:
            last_multiplier = _MULTIPLIERS[token]
            while groups and groups[-1] < last_multiplier:
                pending += groups.pop()
            groups.append((pending or 1) * last_multiplier)
            pending = 0
            step *= last_multiplier
        elif token in _WORD_VALUES:
            pending += _WORD_VALUES[token]
            step = 1 if pending % 10 else 10
        elif token not in ("a", "and", "point"):
            pending, step = _parse_digit_string(token)
    if len(tokens) > 2 and len(tokens[-1]) == 1 and tokens[-2] in "百千万亿":  # 一万二 is 一万二千
        step = last_multiplier / 10
        pending *= step
    return Numeral(round(sum(groups) + pending, 9), step)
