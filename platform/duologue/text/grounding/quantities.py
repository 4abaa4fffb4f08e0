"""Finds numbers, dates, times and scores in folded text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import inf
from typing import NamedTuple

from duologue.text.grounding.measures import CURRENCIES, MEASURES
from duologue.text.grounding.numerals import DIGITS, HAN_DIGIT, NUMERAL, Numeral, parse_numeral

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_DENOMINATORS = {"half": 2, "quarter": 4} | {word: value for value, word in enumerate(_ORDINALS[2:], 3)}

_SMALL = rf"(?:[0-9]{{1,2}}|[二三四五]?十{HAN_DIGIT}?|零?{HAN_DIGIT})"
_YEAR = r"(?:1[0-9]|20)[0-9]{2}"
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_DAY = r"[0-9]{1,2}(?![0-9])"
_HAN_MEASURE = "|".join(sorted((name for name in MEASURES if not name.isascii()), key=len, reverse=True))
_MEASURE = rf"(?:{_HAN_MEASURE}|%|(?:{'|'.join(filter(str.isalpha, filter(str.isascii, MEASURES)))})s?(?![a-z]))"
_PATTERNS = {
    "iso": rf"({_YEAR})[-/.]([01]?[0-9])[-/.]({_DAY})",
    "decade": rf"((?:1[0-9]|20)?[0-9]0|{HAN_DIGIT}十)(?:年代|后|'?s\b)",
    "date": (
        rf"(?:([0-9]{{2,4}}|{HAN_DIGIT}{{2,4}}) ?年的? ?)?({_SMALL}) ?月份?(?: ?({_SMALL}) ?[日号])?"
        rf"|({_YEAR}|[0789][0-9](?!年[前来了的历])|[一二]{HAN_DIGIT}{{3}}|[零九]{HAN_DIGIT}) ?年"
    ),
    "english_date": (
        rf"(?:({_DAY})(?:st|nd|rd|th)? (?:of )?)?"
        rf"\b((?!may\b(?! [0-9])|march\b(?! [0-9])){_MONTH}|(?<=[0-9] )ma(?:y|rch))\b"
        rf"(?: ({_DAY})(?:st|nd|rd|th)?)?(?:,? (?:of )?({_YEAR}))?"
    ),
    "fraction": (
        rf"(百|{NUMERAL})分之({NUMERAL}[多几]?)|([1-9])/([2-9]|10)(?![0-9/])|(一半|过半|\bhalf(?= of| the))"
        rf"|\b(a|one|two|three|four|nine)[ -]({'|'.join(_DENOMINATORS)})(?:s\b|(?= of)|(?<=one.third)|(?<=one.quarter))"
    ),
    "clock": rf"([01]?[0-9]|2[0-4]):([0-5][0-9])(?![0-9])|({_SMALL})[点时](?:(半)|({_SMALL})分(?!钟)|钟|(?<=[0-9].))",
    "score": (
        rf"([0-9]{{1,3}}|{NUMERAL}(?=比)) ?(?:[-:–—]|比|to(?= [0-9])) ?([0-9]{{1,3}}(?![0-9]|\.[0-9])|(?<=比){NUMERAL})"
        rf"(?![多余万亿千百]|(?<![比].)(?<![比]..) ?(?!胜|负|中){_MEASURE})"
    ),
    "height": rf"([12一两])米([0-9]{{1,2}}|{HAN_DIGIT}{{1,2}})(?![0-9])",
    "subunits": (  # 9秒58, 九块九, 三成五, 2小时30分钟
        rf"({_SMALL})(秒|块|成|个?小时零?)({_SMALL})(?:(?<![秒块成].)(?<![秒块成]..)分钟?|(?<![时零].)(?<![时零]..)(?![0-9年个十百千万]))"
    ),
    "money": rf"([$£€]) ?({DIGITS}(?:[kmb]|[mb]n))(?![a-z])",
    "ordinal": rf"(?<!-)\b({'|'.join(_ORDINALS[2:])})\b|([0-9]{{1,4}})(?:st|nd|rd|th)\b",
    "scalar": (
        rf"(第|[$£€])?({NUMERAL})(?!-(?:{'|'.join(_ORDINALS)}))(?: ?{_MEASURE}?(?: ?[-~–—至到] ?| to )({NUMERAL}))?"
        rf"([多余来几]|个半)?(?:[ -]?({_MEASURE}))?(半|多)?"
    ),
}
_PARSERS = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}
_ENGLISH_STARTS = "a |half|zero|one|tw|thir|three|fo[ur]|fi[fv]|six|seven|eigh|nin|ten|eleven|" + "|".join(_MONTHS)
# Trying every pattern at every position would take most of the time.
_FIRST_CHARACTER = f"[$£€第十百过0-9{HAN_DIGIT[1:-1]}]"
_START_CONDITION = rf"(?<![a-z0-9.][0-9])(?:(?<![一过百])|(?=[十百千万亿比半米月成分点]|{HAN_DIGIT}))"
_START = re.compile(_FIRST_CHARACTER + _START_CONDITION)
_START_WITH_WORDS = re.compile(rf"{_START.pattern}|(?<![a-z])(?:{_ENGLISH_STARTS})")
_WORD = re.compile("[a-z]{3}")
_QUANTITY = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))

_HEDGE_BEFORE = re.compile(
    r"(?:(?P<above>超过?了?|至少|起码|不止|破了?|逾|over|more than|at least|above)"
    r"|(?P<below>不到|不足|不超过|最多|(?<![此目之以日提年月天赛])前|低于"
    r"|under|less than|fewer than|at most|up to|below)"
    r"|(?P<near>约|大概|近|快|差不多|about|around|nearly|almost|roughly|approximately|some|close to|like))"
    r"[有是在为了要得 ]{0,2}$"
)
_HEDGE_AFTER = re.compile(r"(?P<above>以上|开外|\+| or more)|(?P<below>以[下内])|(?P<near>左右|上下|出头| or so|-?ish)")
_ADJACENT_DIGITS = re.compile(f"((?:.*[十百千万])?)((?!零){HAN_DIGIT}{{2}})((?:[十百千万亿].*)?)")
_MULTIPLIER = re.compile("[百千万亿]+$| ?[a-z]+$")
_SUBUNITS = {"秒": ("minutes", 1), "块": ("money", 1), "成": ("percent", 10)}
_MAX_ROUNDING_ERROR = 0.05
_MAX_HEDGED_ERROR = 0.12


class Quantity(NamedTuple):
    start: int
    end: int
    dimension: str  # "date", "clock", "score", a dimension of `MEASURES`, or "" for a bare number
    parts: tuple[float | None, ...]  # year, month and day; hour and minute; two scores; or one value
    low: float = 0  # with `high`, the true values that a scalar may stand for
    high: float = 0
    is_vague: bool = False  # such as 十分 or "one": it can agree, but never conflict
    numeral: float | None = None  # a scalar's value before its unit is converted
    currencies: frozenset[str] | None = None  # those that a sum of money may be in


def _parse_values(*numerals: str | None) -> tuple[float | None, ...]:
    return tuple(parse_numeral(numeral).value if numeral else None for numeral in numerals)


def _get_interval(numeral: Numeral, hedge: str | None) -> tuple[float, float]:
    value, step = numeral
    match hedge:
        case "above":
            return value, inf
        case "below":
            return -inf, value
        case "more":
            return value, value + max(step, _MAX_HEDGED_ERROR * value)
        case "near":
            error = max(step / 2, _MAX_HEDGED_ERROR * value)
            return value - error, value + error
    # Rounded or truncated. 30 does not stand for 34, but 7 does for 7.4.
    error = 0.999 * min(step, max(_MAX_ROUNDING_ERROR * value * (2 if step >= 100 else 1), 0.5))
    return value - min(error, step / 2), value + error


def _parse_scalar(groups: tuple[str | None, ...], hedge: str | None) -> Quantity | None:
    prefix, first, last, more, measure, suffix = groups
    assert first
    is_spelled = not first[0].isdigit()
    if is_spelled and not (measure or prefix or first.isascii() or re.search(".[百千万亿点]", first)):
        return None  # part of a word, as in 四川
    if match := _ADJACENT_DIGITS.fullmatch(first):  # 七八个, 二十五六岁
        first, last = (match[1] + digit + match[3] for digit in match[2])
    if last and (multiplier := _MULTIPLIER.search(last)) and first[-1].isdigit():  # 300至500万
        first += multiplier[0] if parse_numeral(first + multiplier[0]).value <= parse_numeral(last).value else ""
    numeral = parse_numeral(first)
    if measure in (None, "赛季", "年") and not prefix and 1000 < numeral.value < 2100 and (measure or len(first) == 4):
        return Quantity(0, 0, "date", (numeral.value, None, None), is_vague=bool(last))
    dimension, size = MEASURES.get(measure or "") or MEASURES.get((measure or "")[:-1]) or ("", 1)
    if prefix and prefix != "第":
        dimension, size = "money", 1
    elif prefix:
        dimension, numeral = f"ordinal{dimension}", Numeral(numeral.value, 0)
    if suffix == "半" or more == "个半":
        numeral = Numeral(numeral.value + 0.5, 0.1)
    is_more = more not in (None, "个半") or suffix == "多" or "多" in first or "余" in first
    low, high = _get_interval(numeral, "more" if is_more else hedge)
    if last:
        end_value = parse_numeral(last).value
        low, high = min(low, end_value), max(high, end_value)
    is_vague = is_spelled and (numeral.value == 1 or (first, measure) in (("十", "分"), ("两", "天"), ("两", "个")))
    currencies = CURRENCIES.get((prefix or measure or "").removesuffix("s"))
    parts = (round(numeral.value * size, 6),)
    return Quantity(0, 0, dimension, parts, low * size, high * size, is_vague, numeral.value, currencies)


def _parse_subunits(whole: str, unit: str, part: str) -> Quantity:
    dimension, size = _SUBUNITS.get(unit, ("minutes", 3600))
    part_size = size / (60 if unit not in _SUBUNITS else 10 if len(part) == 1 else 100)
    value = round(parse_numeral(whole).value * size + parse_numeral(part).value * part_size, 6)
    return Quantity(0, 0, dimension, (value,), value - part_size / 2, value + part_size / 2)


def _parse_fraction(groups: tuple[str | None, ...], hedge: str | None) -> Quantity | None:
    han_denominator, han_numerator, numerator, denominator, half, word_numerator, word_denominator = groups
    top, bottom = _parse_values(han_numerator or numerator or word_numerator, han_denominator or denominator)
    bottom = 2 if half else _DENOMINATORS.get(word_denominator or "", bottom)
    if not bottom:
        return None
    value = 100 * (top or 1) / bottom
    if han_numerator and han_numerator[-1] in "多几":
        hedge = "more"
    hedge = hedge or ("above" if half == "过半" else None if bottom == 100 else "near")
    low, high = _get_interval(Numeral(value, 10 if hedge == "more" else 1), hedge)
    return Quantity(0, 0, "percent", (round(value, 6),), low, high, is_vague=bool(half))


@lru_cache(maxsize=2**14)
def _parse_quantity(kind: str, text: str, groups: tuple[str | None, ...], hedge: str | None) -> Quantity | None:
    match kind:
        case "iso":
            return Quantity(0, 0, "date", _parse_values(*groups))
        case "date":
            return Quantity(0, 0, "date", _parse_values(groups[0] or groups[3], *groups[1:3]))
        case "english_date":
            year, day = _parse_values(groups[3], groups[0] or groups[2])
            return Quantity(0, 0, "date", (year, _MONTHS.index(groups[1] or "") + 1, day))
        case "decade":
            return Quantity(0, 0, "decade", _parse_values(*groups), is_vague=True)
        case "fraction":
            return _parse_fraction(groups, hedge)
        case "subunits":
            return _parse_subunits(*(group or "" for group in groups))
        case "money":
            return _parse_scalar((*groups, None, None, None, None), hedge)
        case "clock":
            hour, minute = _parse_values(groups[0] or groups[2], "30" if groups[3] else groups[1] or groups[4])
            return Quantity(0, 0, "clock", (hour, minute))
        case "score":
            return Quantity(0, 0, "score", _parse_values(*groups))
        case "height":
            metres, decimals = _parse_values(*groups)
            digit_count = len(groups[1] or "")
            value = round((metres or 0) + (decimals or 0) / 10**digit_count, 6)
            return Quantity(0, 0, "length", (value,), value - 0.005, value + 0.0099 * 10 ** (2 - digit_count))
        case "ordinal":
            value = _ORDINALS.index(text) + 1 if groups[0] else int(groups[1] or 0)
            return Quantity(0, 0, "ordinal", (value,), value, value)
    return _parse_scalar(groups, hedge)


def _find_hedge(folded_text: str, start: int, end: int) -> str | None:
    window = 14 if folded_text[start - 2 : start].isascii() else 5
    match = _HEDGE_AFTER.match(folded_text, end) or _HEDGE_BEFORE.search(folded_text, max(start - window, 0), start)
    return match.lastgroup if match else None


def find_quantities(folded_text: str) -> Iterator[Quantity]:
    position = 0
    start_pattern = _START_WITH_WORDS if _WORD.search(folded_text) else _START
    while start_match := start_pattern.search(folded_text, position):
        start = start_match.start()
        position = start + 1
        if match := _QUANTITY.match(folded_text, start):
            kind = match.lastgroup or ""
            position = match.end()
            first_group = _QUANTITY.groupindex[kind]
            groups = match.groups()[first_group : first_group + _PARSERS[kind].groups]
            hedge = _find_hedge(folded_text, start, position) if kind in ("scalar", "fraction", "money") else None
            if quantity := _parse_quantity(kind, match[0], groups, hedge):
                yield Quantity(start, position, *quantity[2:])
