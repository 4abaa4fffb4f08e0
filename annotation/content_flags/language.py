"""Whether a whole turn is in another language than its dialogue. A name, a title or a borrowed word is not."""

import re
from math import log10

import regex

from duologue.text.units import HAN

_TITLE = re.compile("《[^》]*》")
_HAN = re.compile(f"[{HAN}]")
_LATIN_WORD = re.compile("[a-z]+")
_LAUGHTER = re.compile(r"\b(?:h[aeo]+h?|lol|[ldn]ah?)+\b")
_OTHER_LETTER = regex.compile(r"[\p{L}--[\p{Latin}\p{Han}]]", regex.V1)
_LATIN_LANGUAGES = ("es", "fr", "de", "pt", "it", "nl", "id", "fil", "tr", "pl", "vi")
_MIN_WORDS = 3
_MIN_OTHER_LETTERS = 4
_COMMON_ZIPF = 5.3
_MIN_ZIPF_ADVANTAGE = 0.9


def _get_zipf_frequencies(words: list[str], language: str) -> list[float]:
    from wordfreq import get_frequency_dict

    frequencies = get_frequency_dict(language, "small")
    return [9 + log10(frequencies.get(word, 1e-7)) for word in words]


def _is_other_latin_language(words: list[str]) -> bool:
    english = _get_zipf_frequencies(words, "en")
    if sum(english) / len(words) > _COMMON_ZIPF - 0.3:
        return False
    candidates = (_get_zipf_frequencies(words, language) for language in _LATIN_LANGUAGES)
    return any(sum(other) - sum(english) > _MIN_ZIPF_ADVANTAGE * len(words) for other in candidates)


def is_in_other_language(folded_text: str, language: str) -> bool:
    text = _TITLE.sub("", folded_text)
    words = list(dict.fromkeys(_LATIN_WORD.findall(_LAUGHTER.sub("", text))))
    is_ascii = text.isascii()
    han_count = 0 if is_ascii else len(_HAN.findall(text))
    other_count = 0 if is_ascii else len(_OTHER_LETTER.findall(text))
    if other_count >= _MIN_OTHER_LETTERS and other_count > 0.4 * (han_count + 4 * len(words)):
        return True
    if language != "zh" and han_count >= 2 and han_count >= len(words):
        return True
    if len(words) < _MIN_WORDS or 3 * han_count > len(words):
        return False
    is_english_sentence = (
        language == "zh" and sum(value > _COMMON_ZIPF for value in _get_zipf_frequencies(words, "en")) >= 2
    )
    return is_english_sentence or _is_other_latin_language(words)
