"""Optimizer steps. Nothing is read back from the device, so a GPU's queue stays full."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from modeling.engine.checkpoints import Weights
from modeling.engine.hardware import Hardware
from modeling.engine.presets import Schedule

_MAX_GRADIENT_NORM = 1.0


class Examples(NamedTuple):
    lengths: NDArray[np.int64]  # [examples, 2], by which they are batched
    prediction_counts: NDArray[np.int64]  # the number of terms in each example's loss
    loss_function: Callable[[Sequence[int]], Tensor]  # summed over the examples with these indexes


class OptimizerLoop:
    def __init__(self, network: nn.Module, examples: Examples, schedule: Schedule, hardware: Hardware) -> None:
        self.weights: Weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.Adam(self.weights.values(), schedule.learning_rate, (0.9, 0.98), fused=True)
        # Adam would allocate these in its first step, and could not repeat that step after running out of memory.
        for weight in self.weights.values():
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self.optimizer.state[weight] = {"step": torch.zeros((), device=hardware.device), **moments}
        self._examples = examples
        self._hardware = hardware
        # Constant across batches; otherwise a token in a batch of short replies would have more weight.
        self._loss_divisor = schedule.batch * float(examples.prediction_counts.mean())

    def take_step(self, indexes: NDArray[np.int64], learning_rate: float, micro_batch_count: int = 1) -> Tensor:
        """Accumulates gradients over `micro_batch_count` passes, updates the weights and returns the summed loss."""
        self.optimizer.param_groups[0]["lr"] = learning_rate
        losses = []
        try:
            for micro_batch in np.array_split(indexes, min(micro_batch_count, len(indexes))):
                with self._hardware.autocast():
                    loss = self._examples.loss_function(micro_batch.tolist())
                (loss / self._loss_divisor).backward()
                losses.append(loss.detach())
            total_loss = torch.stack(losses).sum()
            nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
        finally:
            self.optimizer.zero_grad()
        return total_loss
