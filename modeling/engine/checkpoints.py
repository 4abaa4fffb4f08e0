"""Saves and restores the training state as one atomically written safetensors file."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from modeling.engine.migration import migrate_checkpoint_metadata, migrate_weight_names

type Weights = dict[str, Tensor]


@dataclass
class TrainingState:
    step: int = 0
    parts: int = 1  # micro-batches per batch, for gradient accumulation
    best_loss: float | None = None
    best_step: int = 0
    checks_since_best: int = 0
    curve: dict[str, list[list[float]]] = field(default_factory=lambda: {"train": [], "dev": []})  # [step, loss]
    loss_since_point: float = 0.0
    predictions_since_point: int = 0
    base_revision: str = ""  # of a pretrained model


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path for a file or directory, then fsyncs it and renames it to `path`."""
    temporary_path = path.with_name(f"{path.name}.draft")
    yield temporary_path
    for file_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
        with file_path.open("rb+") as file:
            os.fsync(file.fileno())
    temporary_path.replace(path)


def save_checkpoint(
    path: Path, state: TrainingState, weights: Weights, best_weights: Weights, optimizer: torch.optim.Optimizer
) -> None:
    groups: dict[Any, Weights] = {"weights": weights, "best": best_weights, **optimizer.state_dict()["state"]}
    tensors = {
        f"{group_name}/{name}": tensor.detach()
        for group_name, group in groups.items()
        for name, tensor in group.items()
    }
    with atomic_write(path) as temporary_path:
        save_file(tensors, temporary_path, {"training_state": json.dumps(asdict(state))})


def read_training_state(path: Path) -> TrainingState:
    with safe_open(path, "pt") as file:
        return TrainingState(**json.loads(migrate_checkpoint_metadata(file.metadata())["training_state"]))


def restore_checkpoint(path: Path, weights: Weights, optimizer: torch.optim.Optimizer) -> tuple[TrainingState, Weights]:
    """Loads `weights` and `optimizer` in place, and returns the training state and the best weights."""
    groups: dict[str, Weights] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        for key in file.offset_keys():
            group_name, name = key.split("/", 1)
            groups[group_name][name] = file.get_tensor(key).clone()
    copy_weights(migrate_weight_names(groups.pop("weights"), weights), weights)
    best_weights = migrate_weight_names(groups.pop("best", {}), weights)
    optimizer_state = {int(parameter_index): group for parameter_index, group in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
    return read_training_state(path), best_weights


@torch.no_grad()
def copy_weights(source: Weights, target: Weights) -> None:
    for name, tensor in target.items():
        tensor.copy_(source[name])
