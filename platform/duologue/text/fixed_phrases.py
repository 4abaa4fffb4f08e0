"""Finds street addresses, dates and opening hours: phrases that a speaker cannot put in their own words."""

import re

_NUMBER = "[0-9０-９零〇一二两兩三四五六七八九十百千]{1,8}"
_AREA = r"\w{1,6}?(?:省|市|区|區|县|縣|镇|鎮|乡|鄉|村|街道)"
_STREET = r"\w{1,8}?(?:路|道|街|巷|胡同|弄|段)"
_BUILDING = r"\w{1,6}?(?:大厦|广场|中心|栋|棟|座|单元|單元|层|層|楼|樓|室)"
_HOUSE = rf"[甲乙丙]?(?:{_NUMBER}[-－])?{_NUMBER}[号號][院楼樓]?(?:{_BUILDING}){{0,3}}"
_ADDRESS = re.compile(
    rf"(?:{_AREA}){{0,5}}(?:{_STREET}){{1,3}}{_HOUSE}|(?:{_AREA}){{2,5}}(?:{_STREET}(?:{_HOUSE})?|{_HOUSE})"
)
# `_ADDRESS` backtracks, so it runs only on the clauses that can match.
_ADDRESS_CLAUSE = re.compile(r"(?<![\w\-－])[\w\-－]*?[路道街巷同弄号號][\w\-－]*")
_TIME_PART = (
    rf"(?:每?(?:周|週|星期)[一二三四五六日天末]|每[天日]|节假日|工作日|[上中下]午|[早晚]上|凌晨|次日"
    rf"|{_NUMBER}(?:[:：]{_NUMBER}|[点點时時](?:半|整|{_NUMBER}分)?|[年月日]))"
)
_TIME_RANGE = re.compile(rf"{_TIME_PART}(?:[ 至到和及、:：~～\-－—–]{{0,3}}{_TIME_PART}){{2,24}}")


def find_fixed_phrases(text: str) -> list[str]:
    addresses = [address for clause in _ADDRESS_CLAUSE.findall(text) for address in _ADDRESS.findall(clause)]
    return addresses + _TIME_RANGE.findall(text)
