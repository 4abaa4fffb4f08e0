"""An article's sentences, with the terms and quantities of each."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.agreement import are_comparable, are_consistent
from duologue.text.grounding.names import Name, find_names
from duologue.text.grounding.quantities import Quantity
from duologue.text.grounding.terms import DIMENSION, VALUE, WORD, compute_term_weights, encode_texts, parse_text
from duologue.text.sentences import find_sentence_spans

MAX_ARTICLE_CHARACTERS = 30_000  # later sentences are never cited
MAX_SENTENCES = 500

CHANNEL_COUNT = 7

_SENTENCE_ENDS = tuple('。.!?”"')


class IndexedArticle:
    """V distinct terms in S sentences."""

    def __init__(self, text: str) -> None:
        self.text = text
        spans = find_sentence_spans(text[: MAX_ARTICLE_CHARACTERS + 1])[:MAX_SENTENCES]
        self.sentence_spans = [span for span in spans if span[1] <= MAX_ARTICLE_CHARACTERS]
        encoded = encode_texts(parse_text(text[start:end]) for start, end in self.sentence_spans or [(0, 0)])
        self.folded_sentences = encoded.folded_texts
        self.quantities: list[tuple[int, Quantity]] = [
            (row, quantity) for row, quantities in enumerate(encoded.quantities) for quantity in quantities
        ]
        # The first key is always 0, which stands for a break and for any term that the article lacks.
        self.keys, first_indexes, term_ids = np.unique(encoded.keys.ravel(), return_index=True, return_inverse=True)
        self.occurrences = np.zeros((len(self.keys), len(self.folded_sentences)), bool)  # [V, S]
        self.occurrences[term_ids.reshape(2, -1), encoded.rows] = True
        self.occurrences[0] = False
        is_bigram, unit_indexes = np.divmod(first_indexes, len(encoded.rows))
        weights = compute_term_weights(encoded).ravel()[first_indexes]
        exclusive_weights = weights / np.maximum(self.occurrences.sum(1), 1)
        flags = encoded.flags[unit_indexes] * (1 - is_bigram)
        is_unit = (is_bigram == 0) & (flags & DIMENSION == 0)
        channels = (
            weights * is_unit,
            weights * is_bigram,
            exclusive_weights * is_unit,
            exclusive_weights * is_bigram,
            weights * (flags & VALUE > 0),
            flags & DIMENSION > 0,
            exclusive_weights * (flags & WORD > 0),
        )
        self.channel_weights: NDArray[np.float32] = np.array(channels, np.float32).T.copy()  # [V, CHANNEL_COUNT]
        self.sentence_weights = self.channel_weights[:, 0] @ self.occurrences  # [S]
        # Prose is paraphrased more freely than a list of facts, whose lines end without punctuation.
        self.prose_share = sum(sentence.endswith(_SENTENCE_ENDS) for sentence in self.folded_sentences) / len(
            self.folded_sentences
        )
        self._comparable_facts: dict[tuple[object, ...], list[tuple[int, Quantity]]] = {}
        self._names: dict[int, list[Name]] = {}

    def get_comparable_facts(self, claim: Quantity) -> list[tuple[int, Quantity]]:
        """Returns the quantities that `claim` could contradict, each after its sentence's index."""
        key = (
            claim.dimension,
            claim.currencies and (claim.currencies, claim.numeral),
            *(part is None for part in claim.parts),
        )
        if key not in self._comparable_facts:
            facts = [row for row in self.quantities if are_comparable(claim, row[1]) and not row[1].is_vague]
            self._comparable_facts[key] = facts
        return self._comparable_facts[key]

    def find_agreeing_sentences(self, claim: Quantity) -> list[int]:
        return [index for index, fact in self.quantities if are_consistent(claim, fact)]

    def get_names(self, sentence_index: int) -> list[Name]:
        if sentence_index not in self._names:
            sentence = self.text[slice(*self.sentence_spans[sentence_index])]
            self._names[sentence_index] = find_names(sentence, self.folded_sentences[sentence_index])
        return self._names[sentence_index]

    @cached_property
    def folded_text(self) -> str:
        return "\n".join(self.folded_sentences)

    def find_term_ids(self, keys: NDArray[np.int64]) -> NDArray[np.intp]:
        indexes = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return indexes * (self.keys[indexes] == keys)
