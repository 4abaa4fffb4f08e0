"""A linear model for each kind of flag, over token n-grams and concepts. scripts/fit_flags.py fits the weights."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations, pairwise
from math import sqrt
from pathlib import Path
from typing import NamedTuple

from Stemmer import Stemmer

from duologue.text.units import HAN, fold_text, get_source_indexes

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
_TOKEN = re.compile(r"[a-z]{1,30}(?:['’][a-z]{1,2})?|[0-9]+|[^\s,.。、]")
_HAN = re.compile(f"[{HAN}]")
WINDOW_LENGTH = 48  # tokens; weak evidence must not accumulate over a long text
_WINDOW_STRIDE = 36
_MIN_QUOTATION_LENGTH = 4  # tokens
_CUE_LENGTHS = {"zh": 4, "en": 2}  # tokens
_MASK = ""
_NOUN_SUFFIXES = ("er", "ers", "or", "ors", "ant", "ants")  # not stemmed: a requester is not a request

type Phrase = tuple[str, ...]


class Model(NamedTuple):
    bias: float  # includes the threshold, so a positive score is a match
    length_weight: float
    weights: dict[str, float]

    def compute_score(self, features: set[str], token_count: int) -> float:
        feature_total = sum(map(self.weights.__getitem__, self.weights.keys() & features))
        return self.bias + self.length_weight * sqrt(token_count) + feature_total


class Lexicon(NamedTuple):
    concepts_by_phrase: dict[Phrase, list[str]]
    topical_phrases: set[Phrase]


@lru_cache(maxsize=20_000)
def _stem_token(token: str) -> str:
    if token.isdigit():
        return "0"
    if token.endswith(_NOUN_SUFFIXES):
        return token.removesuffix("s")
    # A Stemmer is not thread-safe, so none is shared. It would reduce "here's" to "here".
    return Stemmer("english", 0).stemWord(token) if token.isascii() and "'" not in token else token


def split_tokens(folded_text: str) -> list[str]:
    return list(map(_stem_token, _TOKEN.findall(folded_text.replace("’", "'"))))


@cache
def load_lexicon() -> Lexicon:
    lexicon = Lexicon({}, set())
    for group, entries in tomllib.loads(Path(__file__).with_name("concepts.toml").read_text("utf-8")).items():
        for concept, source in entries.items():
            phrases = {tuple(split_tokens(entry.replace("_", " "))) for entry in fold_text(source).split()}
            for phrase in phrases:
                lexicon.concepts_by_phrase.setdefault(phrase, []).append(concept.upper())
            if group == "topical":
                lexicon.topical_phrases.update(phrases)
    return lexicon


@cache
def load_models() -> dict[str, dict[str, Model]]:
    """Returns the models by language and kind."""
    models = json.loads(WEIGHTS_PATH.read_bytes())["models"]
    return {language: {kind: Model(**row) for kind, row in rows.items()} for language, rows in models.items()}


def _list_phrases(tokens: Sequence[str]) -> list[Phrase]:
    tails = [tokens[start:] for start in range(4)]
    return [*zip(tokens), *pairwise(tokens), *zip(*tails[:3], strict=False), *zip(*tails, strict=False)]


def extract_features(tokens: Sequence[str]) -> set[str]:
    concepts_by_phrase = load_lexicon().concepts_by_phrase
    matches = filter(None, map(concepts_by_phrase.get, _list_phrases(tokens)))
    concepts = sorted({concept for match in matches for concept in match})
    bigrams = map(" ".join, pairwise(["^^", *tokens, "$$"]))
    pairs = map("+".join, combinations(concepts, 2))
    # The count's weight discounts a text whose only evidence is n-grams.
    return {*tokens, *bigrams, *concepts, *pairs, f"CONCEPT_COUNT_{min(len(concepts), 2)}"}


@lru_cache(maxsize=8)
def _index_article(folded_article: str) -> set[Phrase]:
    topical_phrases = load_lexicon().topical_phrases
    phrases = _list_phrases(split_tokens(folded_article))
    return {phrase for phrase in phrases if len(phrase) == _MIN_QUOTATION_LENGTH or phrase in topical_phrases}


def _mask_article_phrases(tokens: list[str], folded_article: str) -> list[str]:
    article_phrases = _index_article(folded_article)
    masked_tokens = tokens.copy()
    for length in range(1, _MIN_QUOTATION_LENGTH + 1):
        for start in range(len(tokens) - length + 1):
            if tuple(tokens[start : start + length]) in article_phrases:
                masked_tokens[start : start + length] = [_MASK] * length
    return masked_tokens


def _find_cue_ranges(model: Model, tokens: list[str], length: int) -> list[tuple[int, int]]:
    """Returns the two ranges of `length` tokens whose removal lowers the score most, merged if they are adjacent."""

    def compute_score_without(start: int) -> float:
        return model.compute_score(extract_features([*tokens[:start], _MASK, *tokens[start + length :]]), 0)

    best, *others = sorted(range(max(len(tokens) - length, 0) + 1), key=compute_score_without)
    first, last = sorted([best, next((start for start in others if abs(start - best) >= length), best)])
    if last - first <= length + 1:
        return [(first, min(last + length, len(tokens)))]
    return [(first, first + length), (last, last + length)]


def _build_cue(text: str, token_ranges: list[tuple[int, int]], token_offset: int) -> str:
    matches = list(_TOKEN.finditer(fold_text(text)))[token_offset:]
    indexes = get_source_indexes(text)
    spans = (
        (indexes[matches[start].start()], indexes[matches[stop - 1].end() - 1] + 1) for start, stop in token_ranges
    )
    return " … ".join(text[start:stop] for start, stop in spans)[:100]


def classify_text(text: str, get_folded_article: Callable[[], str]) -> Iterator[tuple[str, str]]:
    """Yields each matching kind once, with a cue from `text`. What the article says itself is no evidence."""
    folded_text = fold_text(text)
    language = "zh" if _HAN.search(folded_text) else "en"
    models = load_models()[language].copy()
    all_tokens = split_tokens(folded_text)
    for start in range(0, max(len(all_tokens) - WINDOW_LENGTH + _WINDOW_STRIDE, 1), _WINDOW_STRIDE):
        tokens = all_tokens[start : start + WINDOW_LENGTH]
        features = extract_features(tokens)
        for kind, model in list(models.items()):
            if model.compute_score(features, len(tokens)) > 0:
                masked_tokens = _mask_article_phrases(tokens, get_folded_article())
                if model.compute_score(extract_features(masked_tokens), len(tokens)) > 0:
                    del models[kind]
                    yield kind, _build_cue(text, _find_cue_ranges(model, masked_tokens, _CUE_LENGTHS[language]), start)
