from typing import NamedTuple

import torch
from torch import Tensor, nn

from modeling.engine.batching import TokenBatch

MAX_POSITIONS = 256


class DecoderState(NamedTuple):
    """Hypotheses of one example are adjacent, and share its memory."""

    memory: list[Tensor]  # each [B, ...]
    cache: list[Tensor]  # each [R, ...]

    def select(self, hypothesis_indexes: Tensor, example_indexes: Tensor | None = None) -> "DecoderState":
        memory = self.memory
        if example_indexes is not None:
            memory = [tensor.index_select(0, example_indexes) for tensor in memory]
        return DecoderState(memory, [tensor.index_select(0, hypothesis_indexes) for tensor in self.cache])


class Network(nn.Module):
    output: nn.Module  # features -> a logit for each word

    def forward(self, source: TokenBatch, target: TokenBatch) -> Tensor:
        """Teacher forcing: the features after each non-padding token of the target, [N, D]."""
        raise NotImplementedError

    def encode(self, source: TokenBatch) -> DecoderState:
        """Returns the decoder state of one empty hypothesis for each example."""
        raise NotImplementedError

    def decode_step(self, tokens: Tensor, position: int, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The features after one more token in each hypothesis: [R] -> [R, D]."""
        raise NotImplementedError


class Dropout(nn.Dropout):
    def forward(self, features: Tensor) -> Tensor:
        if not (features.is_cpu and self.training and self.p):
            return super().forward(features)
        # On a CPU random number generation is most of the cost, so one 64-bit number serves four features.
        random_int64 = torch.empty(-(-features.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        random_int16 = random_int64.view(torch.int16)[: features.numel()].view(features.shape)
        keep_mask = random_int16 >= round(2**16 * self.p) - 2**15
        return features * keep_mask.to(features.dtype).div_(1 - self.p)
