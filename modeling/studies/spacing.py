"""Normalizes the spacing of rated text, since a model's or a corpus's spacing would reveal the source."""

import regex

_REDUNDANT_SPACE = {"zh": regex.compile("(?<![A-Za-z0-9]) | (?![A-Za-z0-9])"), "en": regex.compile(r"(?<!\w) | (?!\w)")}
_INVISIBLE_CHARACTER = regex.compile(r"(?!\u200d)[\p{Cf}\x00-\x08\x0e-\x1b\x7f]")
_ENGLISH_SPACE_POSITION = regex.compile(
    r"(?<=[.,!?;:%)\]”])(?=[^\W\d])|(?<=[!?;%)\]”]|\D[.,:])(?=\d)|(?<=[\w.,!?;:)])(?=[(\[$“&])|(?<=&)(?=\w)"
)
_QUOTATION = regex.compile(r'" ?([^"]*)"(?![.,!?;:)])|" ?([^"]*)"')


def normalize_spacing(text: str, language: str) -> str:
    """Removes all spaces except those between two words. For English, then adds standard spaces around punctuation."""
    text = " ".join(_INVISIBLE_CHARACTER.sub("", text).split())
    text = _REDUNDANT_SPACE[language].sub("", text)
    if language == "zh":
        return text
    text = _QUOTATION.sub(lambda match: f' "{match[2]}"' if match[1] is None else f' "{match[1]}" ', text)
    return " ".join(_ENGLISH_SPACE_POSITION.sub(" ", text).split())
