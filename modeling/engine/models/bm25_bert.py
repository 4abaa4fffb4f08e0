"""BM25's top replies, reranked by a BERT trained to distinguish the gold reply from retrieved ones.

Its classifier is initialized from BERT's next-sentence head, which ranks well before any training.
"""

import random
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, partial
from itertools import islice
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modeling.engine import hub
from modeling.engine.batching import build_token_batch, map_by_length
from modeling.engine.checkpoints import atomic_write
from modeling.engine.data import Pair
from modeling.engine.models import ReplyFunction
from modeling.engine.optimizer import Examples
from modeling.engine.presets import RERANKER_RECIPES
from modeling.engine.retrieval import ReplyIndex
from modeling.engine.run_context import RunContext
from modeling.engine.training import Trainer

_TEMPERATURE = 10  # softens the head, which was trained against random sentences and not retrieved ones


class Candidate(NamedTuple):
    context_ids: list[int]  # shared by the candidates of one pair
    reply_ids: list[int]

    def count_tokens(self) -> int:
        return len(self.context_ids) + len(self.reply_ids) + 3


class Reranker:
    def __init__(self, run_context: RunContext) -> None:
        self._run_context = run_context
        self._recipe = RERANKER_RECIPES[run_context.settings.preset]
        language = run_context.release.language
        directory = (
            run_context.model_directory if run_context.model_directory.exists() else hub.fetch_bert_directory(language)
        )
        torch.manual_seed(run_context.settings.seed)
        config_overrides = {"num_hidden_layers": self._recipe.layers, "attention_probs_dropout_prob": 0.0}
        self.bert, self._tokenizer = hub.load_pretrained(
            "AutoModelForNextSentencePrediction", directory, **config_overrides
        )
        self.bert.to(run_context.hardware.device)
        self._index = ReplyIndex(run_context.train_pairs, language)
        self._encode = cache(lambda text: self._tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids)
        self._encode_reply = cache(lambda text: self._encode(text)[: self._recipe.max_tokens // 2 - 2])

    def fine_tune(self) -> None:
        run_context = self._run_context
        train_examples = self.build_examples(run_context.train_pairs, self._recipe.train_pairs)
        dev_examples = self.build_examples(run_context.dev_pairs, self._recipe.dev_pairs)
        Trainer(self.bert, train_examples, dev_examples, self._recipe.schedule, run_context).run()
        with atomic_write(run_context.model_directory) as directory:
            self.bert.save_pretrained(directory)
            self._tokenizer.save_pretrained(directory)

    def build_examples(self, pairs: Sequence[Pair], max_pairs: int | None) -> Examples:
        """The gold reply is labelled 1, and the top K-1 retrieved ones 0.

        A pair's candidates stay in one batch, so that the gradients of what they share cancel out.
        """
        if max_pairs and max_pairs < len(pairs):
            pairs = random.Random(self._run_context.settings.seed).sample(pairs, max_pairs)
        groups = []
        for done_count, pair in enumerate(pairs):
            self._run_context.logger.report_progress("retrieving", done_count, len(pairs))
            negatives = self._index.retrieve_candidates(pair, self._recipe.candidates - 1, excluded_reply=pair.reply)
            groups.append(self._encode_candidates(pair, [pair.reply, *negatives]))

        def compute_loss(indexes: Sequence[int]) -> Tensor:
            logits = self._compute_logits([candidate for index in indexes for candidate in groups[index]])
            is_gold = np.array([rank == 0 for index in indexes for rank in range(len(groups[index]))], np.float32)
            labels = self._run_context.hardware.to_tensor(is_gold)
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")

        lengths = [
            (len(group[0].context_ids), max(len(candidate.reply_ids) for candidate in group)) for group in groups
        ]
        return Examples(np.array(lengths), np.array(list(map(len, groups))), compute_loss)

    def select_replies(self, pairs: Sequence[Pair]) -> list[str]:
        hardware = self._run_context.hardware
        retrieved = [self._index.retrieve_candidates(pair, self._recipe.candidates) for pair in pairs]
        candidates = []
        for pair, replies in zip(pairs, retrieved, strict=True):
            candidates += self._encode_candidates(pair, replies)
        with hardware.autocast():
            scores = map_by_length(
                lambda batch: self._compute_logits(batch).tolist(),
                candidates,
                max_tokens=hardware.get_max_batch_tokens(2048, 32_768),
                get_length=Candidate.count_tokens,
                on_progress=partial(self._run_context.logger.report_progress, "replying"),
            )
        remaining_scores = iter(scores)
        return [replies[np.argmax(list(islice(remaining_scores, len(replies))))] for replies in retrieved]

    def _encode_candidates(self, pair: Pair, replies: Sequence[str]) -> list[Candidate]:
        context_ids = [token for utterance in pair.context for token in self._encode(utterance)]
        truncated_ids = context_ids[1 - self._recipe.max_tokens // 2 :]
        return [Candidate(truncated_ids, self._encode_reply(reply)) for reply in replies]

    def _compute_logits(self, candidates: Sequence[Candidate]) -> Tensor:
        """Returns each candidate's log-odds of being the gold reply."""
        hardware = self._run_context.hardware
        cls_id = self._tokenizer.cls_token_id
        sep_id = self._tokenizer.sep_token_id
        rows = [[cls_id, *context_ids, sep_id, *reply_ids, sep_id] for context_ids, reply_ids in candidates]
        tokens = build_token_batch(rows, hardware)
        reply_starts = np.array([len(candidate.context_ids) + 2 for candidate in candidates])
        segment_ids = hardware.to_tensor((np.arange(tokens.ids.size(1)) >= reply_starts[:, None]).astype(np.int64))
        logits = self.bert(tokens.ids, tokens.attention_mask, segment_ids).logits.float()
        is_next_logits, not_next_logits = logits.unbind(1)
        return (is_next_logits - not_next_logits) / _TEMPERATURE - log(self._recipe.candidates - 1)


def build(run_context: RunContext) -> ReplyFunction:
    run_context.record_fields["recipe"] = asdict(RERANKER_RECIPES[run_context.settings.preset])
    reranker = Reranker(run_context)
    if not run_context.model_directory.exists():
        reranker.fine_tune()
    return reranker.select_replies
