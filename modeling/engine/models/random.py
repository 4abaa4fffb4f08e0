"""The random baseline: a reply sampled from the train split."""

import random

from modeling.engine.models import ReplyFunction
from modeling.engine.run_context import RunContext

_POOL_SIZE = 500_000  # replies in memory; a larger split is sampled down to this


def build(run_context: RunContext) -> ReplyFunction:
    rng = random.Random(run_context.settings.seed)
    if not run_context.uses_own_train_split:
        train_pairs = run_context.train_pairs
        return lambda pairs: [pair.reply for pair in rng.choices(train_pairs, k=len(pairs))]
    release = run_context.release
    pair_count = release.pair_counts["train"]
    indexes = sorted(rng.sample(range(pair_count), _POOL_SIZE)) if pair_count > _POOL_SIZE else range(pair_count)
    replies = release.read_replies("train", indexes)
    return lambda pairs: rng.choices(replies, k=len(pairs))
