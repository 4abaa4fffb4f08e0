"""Tells a statement of fact from a question, a guess, a denial or the speaker's own story."""

import re
from typing import NamedTuple

_SENTENCE_BREAK = re.compile(r"[。!?;\n]|\.(?![0-9])")
_CLAUSE_BREAK = re.compile(r"[。!?;\n]|[.,](?![0-9])|(?<![0-9]),")
_QUESTION = re.compile(
    r"[吗?]|(?<![酒网贴])[吧嘛](?![\w])|[什怎]幺|是不是|是否|有没有|多少|还是.*[呢来]|来着"
)  # 么 is folded to 幺
_TAG_QUESTION = re.compile(r"\W*(?:[是对][吧吗不]|没错吧|对不对|是不是|还是[^,。!]*\?|[a-z][^.!]*\?)")
_GUESS = re.compile(
    r"好像|似乎|貌似|可能|也许|或许|估计|猜|应该|说不定|没准|记不清|不确定|以为|要是|如果|假如|希望|但愿|预测|打赌|(?<![创拿留打砍写攻剩])下[一个]?[场次]|"
    r"\b(?:maybe|perhaps|probably|guess|i think|thought|might|could|would|if|wish|hope|bet|not sure|suppose)\b"
)
_DENIAL = re.compile(r"(?:不是|并非|没有?到?|不像)[^,]{0,4}$|\bnot\b|n['’]t\b|\bnever\b")
_SPEAKER = re.compile(r"[我咱俺你]|\b(?:i|we|my|our|me|you|your)\b")
# These name a speaker only as the source of the statement, or as its listener.
_REPORT = re.compile(
    r"我(?:们?国|[刚才也还就只都]{0,3}(?:记得|觉得|感觉|[来再想可以]{0,2}(?:[给向为]你)?(?:详细)?(?:推荐|介绍|说说)|[很挺最]?喜欢|知道|听说|看到|查[了过]?|[跟和给]你[说讲]|告诉你|看的?(?=新闻|报道|文章|网上|那)|(?:最近|昨天)?在?看的))|"
    r"你[别可]?(?:知道|看|想|说|敢信)|(?:推荐|介绍)?给你(?:推荐|介绍)?|推荐你|"
    r"\b(?:i (?:just |also )?(?:read|heard|saw|know|remember|learned|mean|love (?:how|that))|you know|tell you)\b"
)
_OTHER_SUBJECT = re.compile(r"[他她它]|\b(?:he|she|they)\b")
_NEW_SUBJECT = re.compile(rf", ?(?:{_OTHER_SUBJECT.pattern})")  # a guess in an earlier clause ends here


class Assertion(NamedTuple):
    """The clause around a value, without the value."""

    before: str
    after: str
    follows_own_story: bool  # an earlier clause of the sentence is about a speaker


def _find_start(pattern: re.Pattern[str], text: str, position: int) -> int:
    return max((match.end() for match in pattern.finditer(text, 0, position + 1) if match.end() <= position), default=0)


def _is_about_speaker(text: str) -> bool:
    return bool(_SPEAKER.search(text) and _SPEAKER.search(_OTHER_SUBJECT.split(_REPORT.sub("", text))[-1]))


def parse_assertion(folded_text: str, start: int, end: int) -> Assertion | None:
    """Returns None unless the value from `start` to `end` is stated as a fact."""
    clause_break = _CLAUSE_BREAK.search(folded_text, end)
    clause_end = clause_break.end() if clause_break else len(folded_text)
    before = folded_text[_find_start(_CLAUSE_BREAK, folded_text, start) : start]
    after = folded_text[end:clause_end]
    if _QUESTION.search(after) or _QUESTION.search(before) or _DENIAL.search(before) or _is_about_speaker(before):
        return None
    sentence_prefix = folded_text[_find_start(_SENTENCE_BREAK, folded_text, start) : start]
    is_tagged = after.endswith(",") and _TAG_QUESTION.match(folded_text, clause_end)
    guess_scope = _NEW_SUBJECT.split(sentence_prefix)[-1]
    if is_tagged or _GUESS.search(guess_scope) or _GUESS.search(after):
        return None
    return Assertion(before, after, _is_about_speaker(sentence_prefix))


def split_clause(folded_text: str, start: int, end: int) -> tuple[str, str]:
    """Returns the parts of the clause before `start` and after `end`."""
    return _CLAUSE_BREAK.split(folded_text[:start])[-1], _CLAUSE_BREAK.split(folded_text[end:], 1)[0]
