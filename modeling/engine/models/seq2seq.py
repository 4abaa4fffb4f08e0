"""GRU, LSTM and Transformer, trained from scratch. With `with_doc`, the retrieved sentence precedes the context."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from modeling.engine.batching import build_token_batch, map_by_length
from modeling.engine.checkpoints import atomic_write
from modeling.engine.data import Pair
from modeling.engine.decoding import beam_search, greedy_search
from modeling.engine.hardware import Hardware
from modeling.engine.metrics import get_perplexity_signature
from modeling.engine.migration import migrate_weight_names
from modeling.engine.models import ReplyFunction
from modeling.engine.networks.base import Network
from modeling.engine.networks.recurrent import RecurrentNetwork
from modeling.engine.networks.transformer import Transformer
from modeling.engine.optimizer import Examples
from modeling.engine.presets import NETWORK_RECIPES, NetworkRecipe
from modeling.engine.run_context import RunContext
from modeling.engine.training import Trainer, compute_total_loss
from modeling.engine.vocabulary import END, SEPARATOR, START, UNKNOWN, Vocabulary

MAX_CONTEXT_TOKENS = 128
MAX_SENTENCE_TOKENS = 64
MAX_REPLY_TOKENS = 60

_LOSS_BATCH_SIZE = 64

NETWORK_FACTORIES: dict[str, Callable[[NetworkRecipe, int], Network]] = {
    "gru": partial(RecurrentNetwork, nn.GRU),
    "lstm": partial(RecurrentNetwork, nn.LSTM),
    "transformer": Transformer,
}


type LossFunction = Callable[[Tensor, Tensor], Tensor]  # logits and labels -> the summed loss

_sum_cross_entropy: LossFunction = partial(nn.functional.cross_entropy, reduction="sum")


@dataclass
class Seq2Seq:
    network: Network
    vocabulary: Vocabulary
    hardware: Hardware

    def encode_source(self, pair: Pair) -> list[int]:
        encode = self.vocabulary.encode
        context = [token for utterance in pair.context for token in (*encode(utterance), SEPARATOR)][
            -MAX_CONTEXT_TOKENS:
        ]
        return [*encode(pair.sentence)[:MAX_SENTENCE_TOKENS], START, *context] if pair.sentence else context

    def encode_target(self, pair: Pair) -> list[int]:
        return [START, *self.vocabulary.encode(pair.reply), END][: MAX_REPLY_TOKENS + 1]

    def decode_reply(self, pair: Pair, ids: Sequence[int]) -> str:
        return self.vocabulary.decode(ids)

    def build_examples(self, pairs: Sequence[Pair], loss_function: LossFunction = _sum_cross_entropy) -> Examples:
        sources = list(map(self.encode_source, pairs))
        targets = list(map(self.encode_target, pairs))

        def compute_loss(indexes: Sequence[int]) -> Tensor:
            source = build_token_batch([sources[index] for index in indexes], self.hardware)
            target = build_token_batch([targets[index][:-1] for index in indexes], self.hardware)
            labels = np.array([token for index in indexes for token in targets[index][1:]], np.int64)
            logits = self.network.output(self.network(source, target))
            return loss_function(logits, self.hardware.to_tensor(labels))

        lengths = np.array([list(map(len, sources)), list(map(len, targets))]).T
        return Examples(lengths, lengths[:, 1] - 1, compute_loss)

    def compute_loss(self, pairs: Sequence[Pair]) -> tuple[float, int]:
        """Tokens that can only be copied count as unknown, so that twins predict the same targets."""
        size = len(self.vocabulary.words)

        def compute_pooled_loss(logits: Tensor, labels: Tensor) -> Tensor:
            pooled_logits = logits[:, :size].float().clone()
            pooled_logits[:, UNKNOWN] = torch.cat([logits[:, [UNKNOWN]], logits[:, size:]], 1).float().logsumexp(1)
            return _sum_cross_entropy(pooled_logits, labels.masked_fill(labels >= size, UNKNOWN))

        examples = self.build_examples(pairs, compute_pooled_loss)
        return compute_total_loss(self.network, examples, _LOSS_BATCH_SIZE, self.hardware)

    def generate_replies(
        self,
        pairs: Sequence[Pair],
        *,
        beam: int,
        max_length: int = MAX_REPLY_TOKENS,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[str]:
        """Decodes in fp32 on every device: bf16 rounding would make a reply depend on the rest of its batch."""

        def decode_batch(sources: Sequence[list[int]]) -> list[list[int]]:
            tokens = build_token_batch(sources, self.hardware)
            if beam == 1:
                return greedy_search(self.network, tokens, max_length)
            return beam_search(self.network, tokens, max_length, beam)

        self.network.eval()
        max_tokens = self.hardware.get_max_batch_tokens(12_288, 65_536) // beam
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            output_ids = map_by_length(
                decode_batch, list(map(self.encode_source, pairs)), max_tokens=max_tokens, on_progress=on_progress
            )
        return list(map(self.decode_reply, pairs, output_ids))


def build_vocabulary(train_pairs: Sequence[Pair], language: str, size: int) -> Vocabulary:
    """Uses only the utterances, so that a model has the same vocabulary with and without `with_doc`."""
    first_utterances = (pair.context[0] for pair in train_pairs if pair.position == 1)
    return Vocabulary.from_texts([*first_utterances, *(pair.reply for pair in train_pairs)], language, size)


def build(run_context: RunContext) -> ReplyFunction:
    language = run_context.release.language

    def create_model(recipe: NetworkRecipe, words: list[str] | None) -> Seq2Seq:
        vocabulary = (
            Vocabulary(words, language)
            if words
            else build_vocabulary(run_context.train_pairs, language, recipe.vocabulary)
        )
        network = NETWORK_FACTORIES[run_context.settings.model](recipe, len(vocabulary.words))
        return Seq2Seq(network, vocabulary, run_context.hardware)

    return train_or_load(run_context, create_model)


def train_or_load(
    run_context: RunContext, create_model: Callable[[NetworkRecipe, list[str] | None], Seq2Seq]
) -> ReplyFunction:
    """`create_model` takes the saved vocabulary, or None to build one."""
    settings = run_context.settings
    model_directory = run_context.model_directory
    recipe = NETWORK_RECIPES[settings.model, settings.preset]
    recipe = replace(recipe, beam=settings.beam or recipe.beam)
    run_context.record_fields["recipe"] = asdict(recipe)
    is_trained = model_directory.exists()
    torch.manual_seed(settings.seed)
    model = create_model(recipe, json.loads((model_directory / "vocabulary.json").read_bytes()) if is_trained else None)
    network, vocabulary = model.network.to(run_context.hardware.device), model.vocabulary
    run_context.compute_loss = model.compute_loss
    run_context.record_fields["perplexity_signature"] = get_perplexity_signature(vocabulary.words, MAX_REPLY_TOKENS)
    if is_trained:
        weights = load_file(model_directory / "model.safetensors")
        network.load_state_dict(migrate_weight_names(weights, network.state_dict()))
    else:
        train_examples = model.build_examples(run_context.train_pairs)
        dev_examples = model.build_examples(run_context.dev_pairs)
        Trainer(network, train_examples, dev_examples, recipe.schedule, run_context).run()
        with atomic_write(model_directory) as directory:
            directory.mkdir(exist_ok=True)
            weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
            save_file(weights, directory / "model.safetensors")
            (directory / "vocabulary.json").write_text(
                json.dumps(vocabulary.words, ensure_ascii=False), encoding="utf-8"
            )
    return partial(
        model.generate_replies, beam=recipe.beam, on_progress=partial(run_context.logger.report_progress, "replying")
    )
