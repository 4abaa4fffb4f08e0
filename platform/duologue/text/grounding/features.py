"""The features from which a sentence is scored as a citation of an utterance."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.article import CHANNEL_COUNT, IndexedArticle
from duologue.text.grounding.terms import (
    BREAK,
    FIRST_PERSON,
    QUESTION,
    SECOND_PERSON,
    THIRD_PERSON,
    VALUE,
    EncodedTexts,
)

CONTEXT_UTTERANCES = 10  # how many earlier utterances can affect a result

_COUNTED_FLAGS = np.array([FIRST_PERSON, SECOND_PERSON, THIRD_PERSON, VALUE, QUESTION])[:, None]


class Features(NamedTuple):
    """For U utterances and S sentences."""

    pairs: NDArray[np.float32]  # [features, U, S]
    utterances: NDArray[np.float32]  # [features, U]
    term_ids: NDArray[np.intp]  # [2, N], like `EncodedTexts.keys`


def _find_statement_units(flags: NDArray[np.int64]) -> NDArray[np.bool_]:
    is_break = flags & BREAK
    clauses = is_break.cumsum() - is_break
    return (np.bincount(clauses, flags & QUESTION) == 0)[clauses]


@lru_cache(maxsize=256)
def _get_context_matrix(text_count: int, positions: tuple[int, ...]) -> NDArray[np.float32]:
    distances = np.array(positions)[:, None] - np.arange(text_count)
    return ((distances > 0) & (distances <= CONTEXT_UTTERANCES)).astype(np.float32)


def compute_features(article: IndexedArticle, encoded: EncodedTexts, positions: tuple[int, ...]) -> Features:
    """The last texts are the utterances, one for each of `positions`. The texts before a position are its context."""
    text_count = len(encoded.folded_texts)
    utterance_count = len(positions)
    start = text_count - utterance_count
    term_ids = article.find_term_ids(encoded.keys)
    is_statement = _find_statement_units(encoded.flags)
    is_shared = np.zeros(len(article.keys), bool)
    is_shared[term_ids] = True
    shared_ids = is_shared.nonzero()[0]
    columns = shared_ids.searchsorted(term_ids)

    has_term = np.zeros((2, text_count + 1, len(shared_ids)), np.float32)  # row 0 precedes the first text
    has_term[0, encoded.rows + 1, columns] = 1
    has_term[1, encoded.rows + 1, columns * is_statement] = 1
    context_matrix = _get_context_matrix(text_count, positions)
    in_context = np.minimum(context_matrix @ has_term[0, 1:], 1)
    anywhere, in_statement = has_term[:, start + 1 :]
    usage = np.array([anywhere, in_statement, in_statement > in_context, in_context, has_term[0, list(positions)]])
    channel_weights = article.channel_weights[shared_ids]
    sentence_terms = channel_weights[:, :, None] * article.occurrences[shared_ids, None]
    products = usage.reshape(-1, len(shared_ids)) @ sentence_terms.reshape(len(shared_ids), -1)
    # [usage, channel, U, S]
    overlaps = products.reshape(len(usage), utterance_count, CHANNEL_COUNT, -1).transpose(0, 2, 1, 3).copy()

    unit_values = np.array([encoded.weights, encoded.weights * is_statement, *(encoded.flags & _COUNTED_FLAGS > 0)])
    totals = np.add.reduceat(unit_values, encoded.first_units, 1)
    compared = overlaps[1:3, :4].reshape(8, utterance_count, -1)
    shares = (
        (overlaps[:2, :2] / (totals[:2, None, start:, None] + 2)).reshape(4, utterance_count, -1),
        overlaps[[0, 2, 3], 0] / (article.sentence_weights + 2),
        compared / (compared.max(2, keepdims=True) + 1),
    )
    sums = (
        overlaps[:3].reshape(3 * CHANNEL_COUNT, utterance_count, -1),
        overlaps[3:, :4].reshape(8, utterance_count, -1),
        np.tile(article.sentence_weights, (1, utterance_count, 1)),
    )
    pairs = np.concatenate([*shares, np.log1p(np.concatenate(sums) / 2)])

    constant = np.ones(utterance_count)
    rows = [
        *totals[:2, start:] / 4,
        *totals[2:, start:],
        np.concatenate([[0], totals[-1, :-1] > 0])[list(positions)],  # whether it follows a question
        # Lists of facts share their attributes' names, so there it matters whether the dialogue is about this one.
        np.maximum(anywhere, in_context) @ channel_weights[:, 1] / 8,
        context_matrix.sum(1),
        constant * article.prose_share,
        constant,
    ]
    utterances = np.log1p(np.array(rows, np.float32))
    utterances[-4:-2] *= 1 - article.prose_share
    return Features(pairs, utterances, term_ids)
