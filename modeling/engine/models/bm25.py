"""Finds the training utterance that best matches the last one of the context, and returns its reply."""

from collections.abc import Sequence

from modeling.engine.data import Pair
from modeling.engine.models import ReplyFunction
from modeling.engine.retrieval import ReplyIndex
from modeling.engine.run_context import RunContext


def build(run_context: RunContext) -> ReplyFunction:
    index = ReplyIndex(run_context.train_pairs, run_context.release.language)

    def retrieve_replies(pairs: Sequence[Pair]) -> list[str]:
        replies = []
        for done_count, pair in enumerate(pairs):
            run_context.logger.report_progress("replying", done_count, len(pairs))
            replies.append(run_context.train_pairs[index.find_best_match(pair.context[-1])].reply)
        return replies

    return retrieve_replies
