"""Applies the fitted weights, which `scripts/fit_grounding.py` writes to `weights.json`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple, TypedDict
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.article import IndexedArticle
from duologue.text.grounding.conflicts import (
    Claim,
    compute_claim_features,
    find_asserted_quantities,
    find_name_claims,
    find_number_claims,
)
from duologue.text.grounding.features import CONTEXT_UTTERANCES, Features, compute_features
from duologue.text.grounding.support import compute_support_scores, count_support
from duologue.text.grounding.terms import EncodedTexts, encode_texts, parse_utterance, read_quantities
from duologue.text.turns import MAX_TEXT_LENGTH
from duologue.text.units import Span, get_source_indexes

METHOD_VERSION = 2  # increment it when the code's results change, so that stored ones are computed again
MAX_CITATIONS = 3

_UTTERANCES_PER_CHUNK = 40
_MIN_ADDED_WEIGHT = 7.0  # of the terms that a further citation has and the earlier ones lack
_UNCONFIRMED_SUPPORT_FACTOR = 0.5  # for an utterance with a conflict, or without a citation
_PHRASE = re.compile(r"(?=(\w{4}))")  # a name can conflict only beside one that the article has too


class Conflict(TypedDict):
    utterance_value: str
    article_value: str


class Grounding(TypedDict):
    citations: list[Span]  # in the article's code points, likeliest first
    support_score: float
    conflicts: list[Conflict]


class ScoredUtterances(NamedTuple):
    encoded: EncodedTexts
    features: Features
    logits: NDArray[np.float32]  # [U, S]; that of citing nothing is 0


get_indexed_article = lru_cache(maxsize=512)(IndexedArticle)


@cache
def load_weights() -> dict[str, Any]:
    from threadpoolctl import ThreadpoolController

    # The matrices are small. NumPy's threads would only spin, and slow other processes down fivefold.
    ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)
    weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return {name: np.array(values, np.float32) for name, values in weights.items() if name != "credit"}


@cache
def get_grounding_signature() -> str:
    return f"grounding-{METHOD_VERSION}-{crc32(np.concatenate(list(load_weights().values()), None).astype('<f4')):08x}"


def score_sentences(article: IndexedArticle, texts: Sequence[str], positions: Sequence[int] = ()) -> ScoredUtterances:
    """`positions` are as for `compute_features`, and by default every text's own. A context's texts cite nothing."""
    positions = tuple(positions or range(len(texts)))
    start = len(texts) - len(positions)
    encoded = encode_texts(map(parse_utterance, texts))
    features = compute_features(article, encoded, positions)
    weights = load_weights()
    input_weights, pair_count = weights["citation_input"], len(features.pairs)  # [hidden units, features]
    hidden = (input_weights[:, :pair_count] @ features.pairs.reshape(pair_count, -1)).reshape(
        -1, *features.pairs.shape[1:]
    )
    hidden += (input_weights[:, pair_count:] @ features.utterances)[:, :, None]
    np.maximum(hidden[1:], 0, out=hidden[1:])  # the first unit is linear
    logits = np.full((len(texts), len(article.sentence_spans)), -np.inf, np.float32)
    logits[start:] = hidden.transpose(1, 2, 0) @ weights["citation_output"]
    return ScoredUtterances(encoded, features, logits)


def select_sentences(article: IndexedArticle, scored: ScoredUtterances) -> list[list[int]]:
    """Takes the likeliest sentence, and then any that accounts for other terms of the utterance."""
    logits = scored.logits
    is_grounded = np.exp(np.minimum(logits, 50)).sum(1) > 1
    best_indexes = logits.argmax(1)
    selections = [[index] if flag else [] for index, flag in zip(best_indexes.tolist(), is_grounded, strict=True)]
    for row in np.flatnonzero((logits > 0).sum(1) > 1).tolist():
        term_ids = np.unique(scored.features.term_ids[:, scored.encoded.rows == row])
        occurrences = article.occurrences[term_ids]
        weights = article.channel_weights[term_ids, :2].sum(1)
        while len(selections[row]) < MAX_CITATIONS:
            weights = weights * ~occurrences[:, selections[row][-1]]
            is_eligible = (weights @ occurrences > _MIN_ADDED_WEIGHT) & (logits[row] > 0)
            if not is_eligible.any():
                break
            selections[row].append(int(np.where(is_eligible, logits[row], 0).argmax()))
    return selections


def _get_source_text(text: str, folded_span: Span) -> str:
    indexes = get_source_indexes(text)
    return text[indexes[folded_span[0]] : indexes[folded_span[1] - 1] + 1].strip()


def _select_conflicts(
    article: IndexedArticle, text: str, claims: Iterable[Claim], logits: NDArray[np.float32], kind: str
) -> Iterator[tuple[int, Conflict]]:
    for claim in claims:
        scores = compute_claim_features(article, claim, logits) @ load_weights()[kind]
        if np.exp(scores).sum() > 1:
            index, span, _traits = claim.candidates[scores.argmax()]
            sentence = article.text[slice(*article.sentence_spans[index])]
            values = _get_source_text(text, claim.span), _get_source_text(sentence, span)
            yield index, Conflict(utterance_value=values[0], article_value=values[1])


def count_cited_support(
    article: IndexedArticle, scored: ScoredUtterances, selections: Sequence[Sequence[int]]
) -> NDArray[np.float64]:
    is_selected = np.zeros(scored.logits.shape, bool)
    for row, indexes in enumerate(selections):
        for index in indexes:
            is_selected[row, index] = True
    term_ids = scored.features.term_ids
    is_cited = (article.occurrences[term_ids[0]] & is_selected[scored.encoded.rows]).any(1)
    return count_support(scored.encoded, term_ids, is_cited)


def _ground_chunk(article: IndexedArticle, texts: Sequence[str], positions: Sequence[int]) -> list[Grounding]:
    if not article.sentence_spans:
        return [Grounding(citations=[], support_score=0.0, conflicts=[]) for _ in positions]
    texts = [text[:MAX_TEXT_LENGTH] for text in texts]
    context_count = len(texts) - len(positions)
    scored = score_sentences(article, texts, positions)
    selections = select_sentences(article, scored)
    conflicts: list[list[Conflict]] = [[] for _ in texts]
    for row in range(context_count, len(texts)):
        folded_text, quantities = scored.encoded.folded_texts[row], scored.encoded.quantities[row]
        claims = {}
        if quantities:
            claims["number_conflict"] = find_number_claims(article, folded_text, quantities, scored.logits[row])
        if selections[row] and _shares_phrase(article, folded_text):
            claims["name_conflict"] = find_name_claims(article, texts[row], folded_text, selections[row][:1])
        for kind in claims:
            for index, conflict in _select_conflicts(article, texts[row], claims[kind], scored.logits[row], kind):
                conflicts[row] += [conflict] * (conflict not in conflicts[row])
                selections[row] = list(dict.fromkeys([index, *selections[row]]))
    scores = compute_support_scores(
        count_cited_support(article, scored, selections), load_weights()["support"].tolist()
    )
    return [
        Grounding(
            citations=[article.sentence_spans[index] for index in indexes],
            support_score=round(score if indexes and not row_conflicts else score * _UNCONFIRMED_SUPPORT_FACTOR, 1),
            conflicts=row_conflicts,
        )
        for indexes, score, row_conflicts in zip(selections, scores.tolist(), conflicts, strict=True)
    ][context_count:]


def _shares_phrase(article: IndexedArticle, folded_text: str) -> bool:
    return any(map(article.folded_text.__contains__, _PHRASE.findall(folded_text)))


def ground_utterances(article_text: str, texts: Sequence[str], start: int = 0) -> list[Grounding]:
    """Returns a result for each of a dialogue's `texts` from `start` on. None depends on a later text."""
    article = get_indexed_article(article_text)
    results = []
    for chunk_start in range(start, len(texts), _UTTERANCES_PER_CHUNK):
        context_count = min(chunk_start, CONTEXT_UTTERANCES)
        chunk = texts[chunk_start - context_count : chunk_start + _UTTERANCES_PER_CHUNK]
        results += _ground_chunk(article, chunk, range(context_count, len(chunk)))
    return results


def ground_replies(article_text: str, texts: Sequence[str], replies: Sequence[str]) -> list[Grounding]:
    """Each of `replies` answers the dialogue's `texts` up to and including the one at its own index."""
    article = get_indexed_article(article_text)
    results = []
    for start in range(0, len(replies), _UTTERANCES_PER_CHUNK):
        chunk = replies[start : start + _UTTERANCES_PER_CHUNK]
        context = texts[max(start - CONTEXT_UTTERANCES, 0) : start + len(chunk)]
        results += _ground_chunk(article, [*context, *chunk], range(len(context) - len(chunk) + 1, len(context) + 1))
    return results


def ground_utterance(article_text: str, preceding_texts: Sequence[str], text: str) -> Grounding:
    context = preceding_texts[-CONTEXT_UTTERANCES:]
    return ground_utterances(article_text, [*context, text], len(context))[0]


def find_conflicts(article_text: str, preceding_texts: Sequence[str], text: str) -> Grounding | None:
    """Returns `ground_utterance` if that has a conflict. Much faster for the usual text, which asserts no value."""
    article = get_indexed_article(article_text)
    text = text[:MAX_TEXT_LENGTH]
    folded_text, quantities = read_quantities(text)
    may_conflict = _shares_phrase(article, folded_text) and any(
        find_name_claims(article, text, folded_text, range(len(article.sentence_spans)))
    )
    if not may_conflict and any(find_asserted_quantities(article, folded_text, quantities)):
        texts = [context[:MAX_TEXT_LENGTH] for context in preceding_texts[-CONTEXT_UTTERANCES:]]
        logits = score_sentences(article, [*texts, text], [len(texts)]).logits[-1]
        claims = find_number_claims(article, folded_text, quantities, logits)
        may_conflict = any(_select_conflicts(article, text, claims, logits, "number_conflict"))
    grounding = ground_utterance(article_text, preceding_texts, text) if may_conflict else None
    return grounding if grounding and grounding["conflicts"] else None


def preload_article(article_text: str) -> None:
    """Loads the article's index, the dictionaries and the tagger, which take a second at their first use."""
    article = get_indexed_article(article_text)
    if article.sentence_spans:
        article.get_names(0)
    load_weights()
