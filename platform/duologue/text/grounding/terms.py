"""Encodes texts as terms: units, normalized quantities and their bigrams, each weighted by its rarity."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from math import log10
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.quantities import Quantity, find_quantities
from duologue.text.units import HAN, fold_text

# The bits of a unit's flags.
BREAK, QUESTION, FIRST_PERSON, SECOND_PERSON, THIRD_PERSON, WORD, VALUE, DIMENSION = (1 << bit for bit in range(8))

MAX_WEIGHT = 4.0  # of a term that occurs once in a million words, or more rarely

_ZERO_WEIGHT_ZIPF = 7.0
_WEIGHT_SCALE = 50  # a weight is stored in one byte
_CODE_BITS = 31
_QUANTITY_MARK = "\x01"  # folding removes it from a text
_UNIT = re.compile(rf"[{HAN}]|{_QUANTITY_MARK}\S+|[^\W_{HAN}]+|[,.;!?。\n]")
_FLAGGED_UNITS = {
    BREAK: ", . ; ! ? 。",
    QUESTION: "? 吗 幺 哪 谁 啥 咋",  # 么 is folded to 幺
    FIRST_PERSON: "我 咱 俺 i me my myself mine we our us",
    SECOND_PERSON: "你 您 you your yours",
    THIRD_PERSON: "他 她 它 这 那 he she it they his her its their",
}
_DIMENSION_WEIGHT = 1.5


class EncodedTexts(NamedTuple):
    """N units, punctuation included. Each text ends with a break."""

    folded_texts: Sequence[str]
    quantities: Sequence[list[Quantity]]  # of each text
    rows: NDArray[np.intp]  # [N], the index of the unit's text
    first_units: NDArray[np.intp]  # the index of each text's first unit
    flags: NDArray[np.int64]  # [N]
    keys: NDArray[np.int64]  # [2, N]: of each unit, and of the bigram that it ends; 0 for none
    weights: NDArray[np.float32]  # [N], of each unit


def _compute_weight(frequency: float) -> float:
    return min(max(_ZERO_WEIGHT_ZIPF - 9 - log10(frequency), 0), MAX_WEIGHT) if frequency else MAX_WEIGHT


def _compute_code(term: str) -> int:
    return crc32(term.encode(errors="replace")) >> 1 or 1


@cache
def load_word_frequencies(language: str) -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict(language, "small")


@cache
def _load_chinese_frequencies() -> Counter[str]:
    """Of characters, and of the bigrams inside words."""
    frequencies: Counter[Any] = Counter()
    for word, frequency in load_word_frequencies("zh").items():
        for term in () if word.isascii() else (*word, *map(str.__add__, word, word[1:])):
            frequencies[term] += frequency  # type: ignore[assignment]
    return frequencies


@cache
def _load_bigram_weights() -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    weights = {
        _compute_code(term[0]) << _CODE_BITS | _compute_code(term[1]): _compute_weight(frequency)
        for term, frequency in _load_chinese_frequencies().items()
        if len(term) == 2
    }
    keys = sorted(weights)
    return np.array(keys), np.array([weights[key] for key in keys], np.float32)


def _stem_word(word: str) -> str:
    from Stemmer import Stemmer

    return Stemmer("english", 0).stemWord(word)  # an instance is not thread-safe


@lru_cache(maxsize=2**17)
def _pack_unit(unit: str) -> int:
    """Returns the unit's code, weight and flags in one integer."""
    flags = sum(flag for flag, units in _FLAGGED_UNITS.items() if unit in units.split())
    if flags & BREAK or unit == "\n":
        return flags | BREAK
    if unit.startswith(_QUANTITY_MARK):
        flags = VALUE if unit[1] == "=" else DIMENSION
        weight = _DIMENSION_WEIGHT if flags == DIMENSION else min(0.5 + len(unit[2:].strip("0.")), MAX_WEIGHT)
    elif re.match(f"[{HAN}]", unit):
        weight = _compute_weight(_load_chinese_frequencies()[unit])
    else:
        flags |= WORD
        weight = _compute_weight(load_word_frequencies("en").get(unit, 0))
        unit = _stem_word(unit)
    return _compute_code(unit) << 16 | round(weight * _WEIGHT_SCALE) << 8 | flags


@lru_cache(maxsize=2**14)
def _format_quantity_units(dimension: str, parts: tuple[float | None, ...]) -> str:
    if dimension == "date":
        units = [f"={part:g}{name}" for name, part in zip("ymd", parts, strict=True) if part is not None]
    elif dimension == "score":
        units = ["=" + ":".join(sorted(f"{part:g}" for part in parts))]
    else:
        units = ["=" + ":".join(f"{part or 0:f}".rstrip("0").rstrip(".") for part in parts)]
    return "".join(f" {_QUANTITY_MARK}{unit} " for unit in [*units, *[f"@{dimension}"] * bool(dimension)])


class ParsedText(NamedTuple):
    folded_text: str
    quantities: list[Quantity]
    packed_units: list[int]  # the last is a break


@lru_cache(maxsize=2**12)
def read_quantities(text: str) -> tuple[str, list[Quantity]]:
    """Returns the folded text and its quantities."""
    folded_text = fold_text(text)
    return folded_text, list(find_quantities(folded_text))


def parse_text(text: str) -> ParsedText:
    folded_text, quantities = read_quantities(text)
    pieces: list[str] = []
    position = 0
    for quantity in quantities:
        if not quantity.is_vague:
            pieces += folded_text[position : quantity.start], _format_quantity_units(quantity.dimension, quantity.parts)
            position = quantity.end
    units = _UNIT.findall("".join(pieces) + folded_text[position:])
    return ParsedText(folded_text, quantities, [*map(_pack_unit, units), BREAK])


parse_utterance = lru_cache(maxsize=2**11)(parse_text)  # it is read again as the context of each later one


def encode_texts(texts: Iterable[ParsedText]) -> EncodedTexts:
    folded_texts, quantities, packed_units = zip(*texts, strict=True)
    lengths = list(map(len, packed_units))
    packed = np.fromiter(chain.from_iterable(packed_units), np.int64, sum(lengths))
    keys = np.zeros((2, len(packed)), np.int64)
    keys[0] = codes = packed >> 16
    keys[1, 1:] = (codes[:-1] << _CODE_BITS | codes[1:]) * np.minimum(codes[:-1], codes[1:]).astype(bool)
    weights = (packed >> 8 & 255).astype(np.float32) / _WEIGHT_SCALE
    rows = np.arange(len(lengths)).repeat(lengths)
    first_units = np.array([0, *accumulate(lengths[:-1])])
    return EncodedTexts(folded_texts, quantities, rows, first_units, packed & 255, keys, weights)


def compute_term_weights(encoded: EncodedTexts) -> NDArray[np.float32]:
    """[2, N], like `keys`. A bigram inside common words has their weight, and any other the sum of its units'."""
    known_keys, known_weights = _load_bigram_weights()
    indexes = known_keys.searchsorted(encoded.keys[1]).clip(max=len(known_keys) - 1)
    summed_weights = np.minimum(encoded.weights + np.roll(encoded.weights, 1), MAX_WEIGHT)
    bigram_weights = np.where(known_keys[indexes] == encoded.keys[1], known_weights[indexes], summed_weights)
    return np.stack([encoded.weights, bigram_weights])


def weigh_units(folded_text: str) -> list[tuple[int, float]]:
    """Returns each unit's code and weight."""
    packed_units = map(_pack_unit, _UNIT.findall(folded_text))
    return [(packed >> 16, (packed >> 8 & 255) / _WEIGHT_SCALE) for packed in packed_units if not packed & BREAK]
