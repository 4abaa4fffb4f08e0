"""A network that reads the whole article, and generates each token or copies it (See et al. 2017).

Its tokens are characters for Chinese, so that it can copy any name or number, and words for English.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise

from duologue.text.sentences import find_sentence_spans
from duologue.text.words import get_tokenizer
from modeling.engine.data import Pair
from modeling.engine.models import ReplyFunction
from modeling.engine.models.seq2seq import MAX_CONTEXT_TOKENS, MAX_REPLY_TOKENS, Seq2Seq, train_or_load
from modeling.engine.networks.pointer import MAX_UNKNOWN_TOKENS, PointerNetwork, pack_source_token
from modeling.engine.presets import NetworkRecipe
from modeling.engine.prompts import collapse_whitespace
from modeling.engine.run_context import RunContext
from modeling.engine.vocabulary import END, SEPARATOR, SPECIAL_TOKENS, START, UNKNOWN, Vocabulary

MAX_ARTICLE_TOKENS = 1600

_SEPARATOR_TOKEN = SPECIAL_TOKENS[SEPARATOR]
_OVERLAP_LEVELS = 6
_MAX_TURN = 9
_MIN_TOKEN_COUNT = 3  # a rarer token can only be copied, which also trains the copying of unseen ones


def _get_splitter(language: str) -> Callable[[str], list[str]]:
    return (lambda text: list(collapse_whitespace(text))) if language == "zh" else get_tokenizer(language)


@lru_cache(maxsize=256)
def _split_article(text: str, language: str) -> list[list[str]]:
    """The tokens of each sentence, with a separator at its end."""
    sentences = []
    remaining_count = MAX_ARTICLE_TOKENS
    for start, end in find_sentence_spans(text):
        if remaining_count > 0:
            sentences.append([*_get_splitter(language)(text[start:end])[:remaining_count], _SEPARATOR_TOKEN])
            remaining_count -= len(sentences[-1])
    return sentences


@dataclass
class CopyModel(Seq2Seq):
    language: str
    with_doc: bool

    def _split_source(self, pair: Pair) -> tuple[list[list[str]], list[list[str]]]:
        """The tokens of the article's sentences, and those of the context's utterances, the latest last."""
        split = _get_splitter(self.language)
        utterances = [[*split(text)[-MAX_CONTEXT_TOKENS:], _SEPARATOR_TOKEN] for text in pair.context]
        return _split_article(pair.article_text, self.language) if self.with_doc else [], utterances

    def _get_extra_ids(self, pair: Pair) -> dict[str, int]:
        """Ids past the vocabulary, valid for this pair only, for the source's tokens that it lacks."""
        sentences, utterances = self._split_source(pair)
        tokens = dict.fromkeys(chain(*utterances, *sentences))
        unknown_tokens = [token for token in tokens if token not in self.vocabulary.ids and token != _SEPARATOR_TOKEN]
        extra_ids = enumerate(unknown_tokens[:MAX_UNKNOWN_TOKENS], len(self.vocabulary.words))
        return {token: token_id for token_id, token in extra_ids} | {_SEPARATOR_TOKEN: SEPARATOR}

    def _get_encoder(self, pair: Pair) -> Callable[[str], int]:
        extra_ids = self._get_extra_ids(pair)
        return lambda token: self.vocabulary.ids.get(token) or extra_ids.get(token, UNKNOWN)

    def encode_source(self, pair: Pair) -> list[int]:
        """Marks each token with its segment, how the other side repeats it, and its sentence's overlap or the turn."""
        sentences, utterances = self._split_source(pair)
        encode = self._get_encoder(pair)
        article_bigrams = set(chain.from_iterable(map(pairwise, sentences)))
        earlier = map(_get_splitter(self.language), pair.earlier)
        # Bigrams by how recently they were said: ever, in the last two utterances, and in the last one.
        bigram_sets = [
            set(chain.from_iterable(map(pairwise, texts)))
            for texts in ([*earlier, *utterances], utterances[-2:], utterances[-1:])
        ]
        context_tokens = set(chain(*utterances))
        ids = []
        for tokens in sentences:
            recencies = list(map(sum, zip(*(_mark_bigrams(tokens, bigrams) for bigrams in bigram_sets), strict=True)))
            overlap = _OVERLAP_LEVELS * sum(map(bool, recencies)) // len(tokens)
            for token, recency in zip(tokens, recencies, strict=True):
                ids.append(
                    pack_source_token(encode(token), 0, recency + 1 if recency else token in context_tokens, overlap)
                )
        turn = min(pair.position, _MAX_TURN - (pair.position + _MAX_TURN) % 2)  # keeps the parity
        for index, (tokens, is_by_replier) in enumerate(zip(utterances, pair.by_replier, strict=True)):
            segment = 2 * (len(utterances) - index) - is_by_replier
            marks = zip(tokens, _mark_bigrams(tokens, article_bigrams), strict=True)
            ids += [
                pack_source_token(encode(token), segment, in_article, _OVERLAP_LEVELS + turn)
                for token, in_article in marks
            ]
        return ids

    def encode_target(self, pair: Pair) -> list[int]:
        ids = map(self._get_encoder(pair), _get_splitter(self.language)(pair.reply))
        return [START, *ids, END][: MAX_REPLY_TOKENS + 1]

    def decode_reply(self, pair: Pair, ids: Sequence[int]) -> str:
        words = [*self.vocabulary.words, *self._get_extra_ids(pair)]
        return ("" if self.language == "zh" else " ").join(words[token_id] for token_id in ids).strip()


def _mark_bigrams(tokens: list[str], bigrams: set[tuple[str, str]]) -> list[bool]:
    """Whether each of `tokens` is part of one of `bigrams`."""
    is_known = [False, *(bigram in bigrams for bigram in pairwise(tokens)), False]
    return [before or after for before, after in pairwise(is_known)]


def _select_words(train_pairs: Sequence[Pair], language: str, size: int) -> list[str]:
    """Uses only the utterances, so that the model has the same vocabulary with and without the article."""
    counts = Counter(chain.from_iterable(_get_splitter(language)(pair.reply) for pair in train_pairs))
    common_tokens = counts.most_common(size - len(SPECIAL_TOKENS))
    return [*SPECIAL_TOKENS, *(token for token, count in common_tokens if count >= _MIN_TOKEN_COUNT)]


def build(run_context: RunContext) -> ReplyFunction:
    language = run_context.release.language

    def create_model(recipe: NetworkRecipe, words: list[str] | None) -> CopyModel:
        vocabulary = Vocabulary(words or _select_words(run_context.train_pairs, language, recipe.vocabulary), language)
        network = PointerNetwork(recipe, len(vocabulary.words))
        return CopyModel(network, vocabulary, run_context.hardware, language, run_context.settings.with_doc)

    return train_or_load(run_context, create_model)
