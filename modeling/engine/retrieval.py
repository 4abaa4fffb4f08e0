"""BM25 over utterances, and over the sentences of one article."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import bm25s
import numpy as np
from numpy.typing import NDArray

from duologue.text.sentences import find_sentence_spans
from duologue.text.words import get_tokenizer
from modeling.engine.data import Pair


class Bm25Index:
    def __init__(self, texts: Iterable[str], language: str) -> None:
        self._tokenizer = get_tokenizer(language)
        self._bm25 = bm25s.BM25()
        self._bm25.index(list(map(self._tokenize, texts)), show_progress=False)

    def _tokenize(self, text: str) -> list[str]:
        return self._tokenizer(text.lower()) or [" "]  # a placeholder token, so that blank texts match each other

    def compute_scores(self, query: str) -> NDArray[np.float32]:
        return self._bm25.get_scores(self._tokenize(query))

    def find_best_match(self, query: str) -> int:
        return int(self.compute_scores(query).argmax())


class ReplyIndex(Bm25Index):
    """Indexes the training pairs by the last utterance of their context."""

    def __init__(self, train_pairs: Sequence[Pair], language: str) -> None:
        super().__init__((pair.context[-1] for pair in train_pairs), language)
        self._train_pairs = train_pairs
        self._rows_by_dialogue = {}
        start = 0
        for dialogue_key, pairs in groupby(train_pairs, lambda pair: (pair.article_id, pair.dialogue_id)):
            end = start + sum(1 for _pair in pairs)
            self._rows_by_dialogue[dialogue_key] = slice(start, end)
            start = end

    def retrieve_candidates(self, query: Pair, count: int, *, excluded_reply: str | None = None) -> list[str]:
        """Returns up to `count` distinct replies, best first, excluding the dialogue of `query`."""
        scores = self.compute_scores(query.context[-1])
        scores[self._rows_by_dialogue.get((query.article_id, query.dialogue_id), slice(0))] = -np.inf
        replies: dict[str, None] = {}
        for row in _iterate_rows_by_score(scores, 4 * count):
            if self._train_pairs[row].reply != excluded_reply:
                replies[self._train_pairs[row].reply] = None
            if len(replies) == count:
                break
        return list(replies)


def _iterate_rows_by_score(scores: NDArray[np.float32], top_count: int) -> Iterator[int]:
    """A lazy, stable, descending argsort that skips -inf. The first pass sorts only the best `top_count` rows."""
    upper_bound = np.inf
    while upper_bound > -np.inf:
        lower_bound = np.partition(scores, -top_count)[-top_count] if top_count < len(scores) else -np.inf
        rows = np.flatnonzero(scores >= lower_bound)
        rows = rows[(scores[rows] < upper_bound) & (scores[rows] > -np.inf)]
        yield from rows[np.argsort(-scores[rows], kind="stable")].tolist()
        upper_bound = lower_bound
        top_count *= 8


def attach_article_sentences(pairs: Iterable[Pair], language: str) -> list[Pair]:
    """Sets each pair's `sentence` to the one in its article that best matches the context's last utterance."""

    @lru_cache(maxsize=64)
    def index_sentences(text: str) -> tuple[list[str], Bm25Index]:
        sentences = [text[start:end] for start, end in find_sentence_spans(text)]
        return sentences, Bm25Index(sentences, language)

    def attach_sentence(pair: Pair) -> Pair:
        sentences, index = index_sentences(pair.article_text)
        return pair._replace(sentence=sentences[index.find_best_match(pair.context[-1])])

    return [attach_sentence(pair) if pair.article_text else pair for pair in pairs]
