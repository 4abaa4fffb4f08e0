"""Finds the distinctive words of a text: names, terms and other rare words."""

import re
import unicodedata
from collections import Counter
from functools import cache

from duologue.text.units import convert_to_simplified
from duologue.text.words import get_tokenizer

# Chosen so that under 3% of dialogues match an unrelated article.
_REPETITION_EXPONENT = 1.75
_MAX_REPETITION_FACTOR = 16
_ENGLISH_WORD = re.compile(r"[^\W_]+(?:'(?!s\b)[^\W_]+)?")  # "doesn't" is a word, and "Quint's" is "Quint"


@cache
def _load_frequencies(language: str) -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict(language)


def split_dictionary_words(text: str, language: str) -> list[str]:
    """Tokenize and normalize `text` to match the keys of the frequency tables."""
    normalized = unicodedata.normalize("NFKC", text).casefold()
    if language == "zh":
        return get_tokenizer(language)(convert_to_simplified(normalized))
    return _ENGLISH_WORD.findall(normalized.replace("’", "'"))


def find_rare_words(text: str, *, language: str, below_zipf: float) -> list[str]:
    """Return the distinct words rarer than `below_zipf`. Zipf 3 is once per million words, and 4 is ten times that.

    A word that `text` repeats is its subject even if it is more common: the limit grows with its count.
    """
    frequencies = _load_frequencies(language)
    frequency_limit = 10 ** (below_zipf - 9)
    return [
        word
        for word, count in Counter(split_dictionary_words(text, language)).items()
        if len(word) > 1
        and word[0].isalpha()
        and frequencies.get(word, 0) < frequency_limit * min(count**_REPETITION_EXPONENT, _MAX_REPETITION_FACTOR)
    ]
