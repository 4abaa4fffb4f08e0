"""The shared training loop. Each step's batch and dropout derive from the seed, so a resumed run repeats them."""

import time
from collections.abc import Sequence
from math import ceil, isfinite
from operator import truediv

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from duologue.errors import BadInput
from modeling.engine import checkpoints
from modeling.engine.batching import build_shuffled_batches, map_by_length
from modeling.engine.hardware import Hardware, catch_out_of_memory
from modeling.engine.messages import Message
from modeling.engine.optimizer import Examples, OptimizerLoop
from modeling.engine.presets import CHECKPOINT_INTERVAL_SECONDS, Schedule
from modeling.engine.run_context import RunContext
from modeling.engine.settings import CHECKPOINT_FILE_NAME

_CURVE_POINTS = 100


def compute_learning_rate(schedule: Schedule, step: int, total_steps: int) -> float:
    warmup_steps = ceil(schedule.warmup * total_steps)
    factor = (step + 1) / warmup_steps if step < warmup_steps else (total_steps - step) / (total_steps - warmup_steps)
    return schedule.learning_rate * factor


def compute_total_loss(
    network: nn.Module, examples: Examples, batch_size: int, hardware: Hardware
) -> tuple[float, int]:
    """The summed loss, and the number of its terms."""

    def compute_losses(indexes: Sequence[int]) -> list[float]:
        with hardware.autocast():
            return [examples.loss_function(indexes).item() / len(indexes)] * len(indexes)

    network.eval()
    lengths = examples.lengths.sum(axis=1).tolist()
    max_tokens = batch_size * ceil(np.mean(lengths))
    losses = map_by_length(compute_losses, range(len(lengths)), max_tokens=max_tokens, get_length=lengths.__getitem__)
    return sum(losses), int(examples.prediction_counts.sum())


class Trainer:
    def __init__(
        self,
        network: nn.Module,
        train_examples: Examples,
        dev_examples: Examples,
        schedule: Schedule,
        run_context: RunContext,
    ) -> None:
        hardware = run_context.hardware
        self._network = network
        self._train_examples = train_examples
        self._dev_examples = dev_examples
        self._schedule = schedule
        self._run_context = run_context
        self._logger = run_context.logger
        self._loop = OptimizerLoop(network, train_examples, schedule, hardware)
        self._steps_per_epoch = ceil(len(train_examples.lengths) / schedule.batch)
        self._total_steps = self._steps_per_epoch * schedule.epochs
        self._state = checkpoints.TrainingState(
            base_revision=run_context.record_fields.get("recipe", {}).get("revision", "")
        )
        self._best_weights: checkpoints.Weights = {}
        self._checkpoint_path = run_context.output_directory / CHECKPOINT_FILE_NAME
        if self._checkpoint_path.exists():
            self._state, self._best_weights = checkpoints.restore_checkpoint(
                self._checkpoint_path, self._loop.weights, self._loop.optimizer
            )
            self._logger.log(f"Resuming after step {self._state.step:,}.")
        self._state.parts = max(self._state.parts, hardware.micro_batch_count)
        self._running_loss = torch.tensor(self._state.loss_since_point, device=hardware.device)

    def run(self) -> None:
        """Trains the network, then restores the weights that had the lowest dev loss."""
        schedule = self._schedule
        state = self._state
        settings = self._run_context.settings
        lengths = self._train_examples.lengths
        parameter_count = sum(weight.numel() for weight in self._loop.weights.values())
        self._logger.log(f"Training {parameter_count:,} parameters on {len(lengths):,} examples.")
        steps_per_evaluation = ceil(self._steps_per_epoch / schedule.checks_per_epoch)
        steps_per_curve_point = ceil(self._total_steps / _CURVE_POINTS)
        batches: list[NDArray[np.int64]] = []
        save_interval = CHECKPOINT_INTERVAL_SECONDS[settings.preset]
        next_save_time = time.monotonic() + save_interval
        self._network.train()
        while not self._is_finished:
            self._logger.report_progress("training", state.step, self._total_steps)
            epoch, batch_index = divmod(state.step, self._steps_per_epoch)
            if not batch_index or not batches:
                batches = build_shuffled_batches(lengths, schedule.batch, np.random.default_rng([settings.seed, epoch]))
            self._take_step(batches[batch_index])
            should_evaluate = (batch_index + 1) % steps_per_evaluation == 0 or batch_index + 1 == self._steps_per_epoch
            if should_evaluate or state.step % steps_per_curve_point == 0:
                self._record_train_loss()
            if should_evaluate:
                self._evaluate_on_dev()
            if self._is_finished or time.monotonic() >= next_save_time:
                self._save_checkpoint()
                next_save_time = time.monotonic() + save_interval
        checkpoints.copy_weights(self._best_weights, self._loop.weights)
        self._network.eval()
        self._logger.log(f"Keeping the weights of step {state.best_step:,}.")
        summary = {name: getattr(state, name) for name in ("step", "parts", "best_loss", "best_step", "curve")}
        self._run_context.record_fields["training"] = {"parameters": parameter_count, **summary}

    @property
    def _is_finished(self) -> bool:
        return self._state.step == self._total_steps or self._state.checks_since_best >= self._schedule.patience

    def _take_step(self, indexes: NDArray[np.int64]) -> None:
        state = self._state
        step_learning_rate = compute_learning_rate(self._schedule, state.step, self._total_steps)

        def attempt_step() -> Tensor:
            step_seed = np.random.SeedSequence([self._run_context.settings.seed, state.step]).generate_state(1)[0]
            (torch.cuda if self._run_context.hardware.is_gpu else torch.default_generator).manual_seed(int(step_seed))
            return self._loop.take_step(indexes, step_learning_rate, state.parts)

        while (loss := catch_out_of_memory(attempt_step, can_reduce_batch=state.parts < len(indexes))) is None:
            state.parts *= 2
            self._logger.log(f"Out of memory. Gradients are now accumulated over {state.parts} micro-batches.")
        self._running_loss += loss
        state.predictions_since_point += int(self._train_examples.prediction_counts[indexes].sum())
        state.step += 1

    def _record_train_loss(self) -> None:
        state = self._state
        self._add_curve_point("train", self._running_loss.item() / state.predictions_since_point)
        self._running_loss.zero_()
        state.predictions_since_point = 0

    def _add_curve_point(self, split: str, loss: float) -> None:
        if not isfinite(loss):
            raise BadInput(Message.LOSS_NOT_FINITE % {"split": split, "loss": loss, "step": f"{self._state.step:,}"})
        self._state.curve[split].append([self._state.step, round(loss, 4)])
        self._logger.emit({"curve": self._state.curve})

    def _evaluate_on_dev(self) -> None:
        state = self._state
        hardware = self._run_context.hardware
        loss = truediv(*compute_total_loss(self._network, self._dev_examples, self._schedule.batch, hardware))
        self._network.train()
        self._add_curve_point("dev", loss)
        state.checks_since_best += 1
        if state.best_loss is None or loss < state.best_loss:
            state.best_loss = loss
            state.best_step = state.step
            state.checks_since_best = 0
            self._best_weights = {
                name: weight.detach().to("cpu", copy=True) for name, weight in self._loop.weights.items()
            }
        self._logger.log(f"Step {state.step:,} of {self._total_steps:,}: loss on dev {loss:.4f}.")

    def _save_checkpoint(self) -> None:
        self._state.loss_since_point = self._running_loss.item()
        checkpoints.save_checkpoint(
            self._checkpoint_path, self._state, self._loop.weights, self._best_weights, self._loop.optimizer
        )
        self._logger.emit({"checkpoint": self._state.step})
