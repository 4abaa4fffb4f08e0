"""Runs a language model on prompts that begin alike, and computes that beginning once.

The prompts' ends are packed into one sequence after it. A mask lets each token attend to the prefix and to its own row.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from duologue.batching import batch_by_size
from modeling.engine.hardware import Hardware

_PREFIX_ROW = -1


def supports_shared_prefix(model: Any) -> bool:
    """False for ALiBi, sliding windows and recurrent layers, which go by a token's index and not by its position id."""
    config = model.config
    layer_types = getattr(config, "layer_types", None)
    has_full_attention = (
        set(layer_types) == {"full_attention"} if layer_types else not getattr(config, "sliding_window", None)
    )
    return (
        has_full_attention
        and model.is_backend_compatible()
        and config._attn_implementation == "sdpa"
        and {"position_ids", "logits_to_keep"} <= _get_parameter_names(model)
    )


def _get_parameter_names(model: Any) -> set[str]:
    base_model = model.get_base_model() if hasattr(model, "get_base_model") else model  # inside a LoRA wrapper
    return set(inspect.signature(base_model.forward).parameters)


class SharedPrefix:
    def __init__(self, model: Any, prompts: Sequence[list[int]], hardware: Hardware) -> None:
        self._model = model
        self._hardware = hardware
        columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        prefix = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        self._prefix_length = len(prefix)
        self.suffixes = [prompt[len(prefix) :] for prompt in prompts]
        self._cache = DynamicCache()
        # GPU nodes may have an earlier transformers, in which the parameter has its old name.
        self._cache_argument = {"cache" if "cache" in _get_parameter_names(model) else "past_key_values": self._cache}
        if prefix:
            ids = hardware.to_tensor(np.array([prefix]))
            model(input_ids=ids, use_cache=True, logits_to_keep=1, **self._cache_argument)
        self._rows = np.full(len(prefix), _PREFIX_ROW)  # of each cached token
        self._row_lengths: dict[int, int] = {}

    def _reset(self) -> None:
        if len(self._rows) > self._prefix_length:
            self._cache.crop(self._prefix_length - len(self._rows))
        self._rows = self._rows[: self._prefix_length]
        self._row_lengths = {}

    def _append(self, tokens_by_row: Mapping[int, list[int]], logit_counts: Sequence[int]) -> Tensor:
        """Returns the logits after the last `logit_counts` tokens of each row, concatenated."""
        lengths = list(map(len, tokens_by_row.values()))
        positions: list[int] = []
        for row, length in zip(tokens_by_row, lengths, strict=True):
            start = self._row_lengths.get(row, self._prefix_length)
            positions += range(start, start + length)
            self._row_lengths[row] = start + length
        new_rows = np.repeat(list(tokens_by_row), lengths)
        self._rows = np.concatenate([self._rows, new_rows])
        is_visible = (self._rows == _PREFIX_ROW) | (self._rows == new_rows[:, None])
        mask = np.tril(is_visible, len(self._rows) - len(new_rows))
        kept = [
            index
            for end, count in zip(np.cumsum(lengths), logit_counts, strict=True)
            for index in range(end - count, end)
        ]
        to_tensor = self._hardware.to_tensor
        output = self._model(
            input_ids=to_tensor(np.concatenate(list(tokens_by_row.values()))[None]),
            position_ids=to_tensor(np.array([positions])),
            attention_mask=to_tensor(mask[None, None]),
            use_cache=True,
            logits_to_keep=to_tensor(np.array(kept)),
            **self._cache_argument,
        )
        return output.logits[0]

    def _split_rows(self, rows: Sequence[int], cpu_tokens: int, gpu_tokens: int) -> Iterator[list[int]]:
        max_size = self._hardware.get_max_batch_tokens(cpu_tokens, gpu_tokens)
        return batch_by_size(rows, lambda row: len(self.suffixes[row]), max_count=len(rows), max_size=max_size)

    def generate_greedily(self, max_tokens: int, is_finished: Callable[[list[int]], bool]) -> list[list[int]]:
        outputs: list[list[int]] = [[] for _suffix in self.suffixes]
        for rows in self._split_rows(range(len(outputs)), 4096, 8192):
            self._reset()
            # In chunks, since attention is computed for masked keys too.
            chunks = self._split_rows(rows, 384, 2048)
            logits = torch.cat(
                [self._append({row: self.suffixes[row] for row in chunk}, [1] * len(chunk)) for chunk in chunks]
            )
            while True:
                for row, token in zip(rows, logits.argmax(1).tolist(), strict=True):
                    outputs[row].append(token)
                rows = [row for row in rows if len(outputs[row]) < max_tokens and not is_finished(outputs[row])]
                if not rows:
                    break
                logits = self._append({row: outputs[row][-1:] for row in rows}, [1] * len(rows))
        return outputs

    def compute_loss(self, targets: Sequence[list[int]]) -> float:
        """The summed cross-entropy of each prompt's target."""
        loss = 0.0
        for rows in self._split_rows(range(len(targets)), 256, 1024):
            self._reset()
            inputs = {row: self.suffixes[row] + targets[row][:-1] for row in rows}
            logits = self._append(inputs, [len(targets[row]) for row in rows])
            labels = self._hardware.to_tensor(np.concatenate([targets[row] for row in rows]))
            loss += torch.nn.functional.cross_entropy(logits.float(), labels, reduction="sum").item()
        return loss
