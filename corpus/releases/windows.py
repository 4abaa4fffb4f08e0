"""Cuts a dialogue into examples within a token limit. Each keeps the article's sentences that its replies cite."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.text.sentences import find_sentence_spans
from duologue.text.units import Span

type Messages = list[dict[str, str]]


class Exchange(NamedTuple):
    prompt: str
    reply: str
    citations: list[Span]  # of the reply
    writers: tuple[str, ...] = ()  # of the prompt and the reply


class _Costs(NamedTuple):
    exchanges: list[int]  # tokens
    sentences: list[int]
    cited_sentences: list[set[int]]  # by exchange


def _plan_window(costs: _Costs, start: int, budget: int) -> tuple[int, set[int]]:
    """Returns the end of the longest window from `start` that fits `budget`, and the sentences that it keeps."""
    end, kept = start, set[int]()
    while end < len(costs.exchanges):
        cost = costs.exchanges[end] + sum(costs.sentences[index] for index in costs.cited_sentences[end] - kept)
        if cost > budget:
            break
        budget -= cost
        kept |= costs.cited_sentences[end]
        end += 1
    for index, cost in enumerate(costs.sentences):
        if index not in kept and cost <= budget:
            kept.add(index)
            budget -= cost
    return end, kept


class WindowSplitter:
    """Plans with the token counts of the parts, and checks each window with the tokenizer's chat template."""

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        exchange = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "a"}]
        self._exchange_overhead = self._count_messages(2 * exchange) - self._count_messages(exchange) - 2

    def _count_texts(self, texts: list[str]) -> list[int]:
        return list(map(len, self._tokenizer(texts, add_special_tokens=False)["input_ids"]))

    def _count_messages(self, messages: Messages) -> int:
        try:
            return self._count_texts([self._tokenizer.apply_chat_template(messages, tokenize=False)])[0]
        except Exception as error:  # a template raises Jinja's errors, and transformers its own
            cause = str(error).partition(". ")[0] if self._tokenizer.chat_template else "chat_template=None"
            raise BadInput(_("The tokenizer cannot format these messages: %(cause)s") % {"cause": cause}) from error

    def split(
        self, exchanges: list[Exchange], article_text: str, build_messages: Callable[[list[Exchange], str], Messages]
    ) -> Iterator[tuple[list[Exchange], str]]:
        """Yields windows with their article text. It omits an exchange that does not fit with what it cites."""
        if self._count_messages(build_messages(exchanges, article_text)) <= self._max_tokens:
            yield exchanges, article_text
            return
        spans = list(pairwise([*(start for start, _end in find_sentence_spans(article_text)), len(article_text)]))
        sentences = [article_text[start:end] for start, end in spans]
        counts = self._count_texts([*(row.prompt for row in exchanges), *(row.reply for row in exchanges), *sentences])
        size = len(exchanges)
        costs = _Costs(
            [counts[index] + counts[size + index] + self._exchange_overhead for index in range(size)],
            counts[2 * size :],
            [
                {
                    index
                    for low, high in row.citations
                    for index, span in enumerate(spans)
                    if low < span[1] and span[0] < high
                }
                for row in exchanges
            ],
        )
        fixed_cost = self._count_messages(build_messages([Exchange("", "", [])], " ")) - self._exchange_overhead
        start, excess = 0, 0
        while start < size:
            end, kept = _plan_window(costs, start, self._max_tokens - fixed_cost - excess)
            window = exchanges[start:end], "".join(sentences[index] for index in sorted(kept)).strip()
            if end > start and (token_count := self._count_messages(build_messages(*window))) > self._max_tokens:
                excess += token_count - self._max_tokens
                continue
            if end > start:
                yield window
            start, excess = max(end, start + 1), 0
