"""Scores how much of an utterance the article holds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.terms import BREAK, DIMENSION, FIRST_PERSON, SECOND_PERSON, WORD, EncodedTexts


def count_support(
    encoded: EncodedTexts, term_ids: NDArray[np.intp], is_cited: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """[7, U]. `is_cited` says for each unit whether a sentence that its utterance cites has it."""
    is_unit = encoded.flags & (BREAK | DIMENSION) == 0
    is_in_bigram = term_ids[1] > 0
    is_in_bigram[:-1] |= is_in_bigram[1:]
    # Any long article has most common Chinese characters somewhere, so one alone must be in a cited sentence.
    is_held = is_cited | is_in_bigram | ((encoded.flags & WORD > 0) & (term_ids[0] > 0))
    is_personal = (encoded.flags & (FIRST_PERSON | SECOND_PERSON) > 0) & ~is_in_bigram
    masks = np.array([is_unit, is_held & is_unit, is_in_bigram & is_unit])
    return np.add.reduceat(
        np.concatenate([masks * encoded.weights, masks, [is_personal]], dtype=float), encoded.first_units, 1
    )


def compute_support_scores(counts: NDArray[np.float64], weights: Sequence[float]) -> NDArray[np.float64]:
    """From 0 to 100: the weight of the units that the article holds, over that of all."""
    unit_weight, bigram_share, personal_weight, smoothing = weights
    total, held, in_bigrams = counts[:3] + unit_weight * counts[3:6]
    return 100 * (held + bigram_share * (in_bigrams - held)) / (total + personal_weight * counts[6] + smoothing)
