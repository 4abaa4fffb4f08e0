"""Batches examples of similar length, to minimize padding."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling.engine.hardware import Hardware, map_with_oom_retry

_BATCHES_PER_POOL = 100


class TokenBatch(NamedTuple):
    """B rows, padded on the right to T positions, with N tokens in total."""

    ids: Tensor  # [B, T]
    mask: Tensor  # [B, T], false for padding
    flat_indexes: Tensor  # [N], of the tokens in the flattened [B * T]

    @property
    def attention_mask(self) -> Tensor:
        """[B, 1, 1, T]. With a 2D mask, transformers would read it back from the device."""
        return self.mask[:, None, None]

    def pack(self, padded_tensor: Tensor) -> Tensor:
        """[B, T, ...] -> [N, ...]"""
        return padded_tensor.flatten(0, 1).index_select(0, self.flat_indexes)

    def unpack(self, packed: Tensor) -> Tensor:
        """[N, D] -> [B, T, D]"""
        padded_tensor = packed.new_zeros(self.ids.numel(), packed.size(1))
        return padded_tensor.index_copy_(0, self.flat_indexes, packed).unflatten(0, self.ids.shape)


def build_token_batch(rows: Sequence[Sequence[int]], hardware: Hardware) -> TokenBatch:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = list(chain.from_iterable(rows))
    return TokenBatch(*map(hardware.to_tensor, (ids, mask, np.flatnonzero(mask))))


def build_shuffled_batches(
    lengths: NDArray[np.int64], batch_size: int, rng: np.random.Generator
) -> list[NDArray[np.int64]]:
    """`lengths` is [examples, 2]. Each random pool is sorted into groups by column 0, and each group by column 1."""
    batches = []
    for pool in _split_into_chunks(rng.permutation(len(lengths)), batch_size * _BATCHES_PER_POOL):
        sorted_pool = pool[np.argsort(lengths[pool, 0], kind="stable")]
        group_size = batch_size * isqrt(ceil(len(pool) / batch_size))
        for group in _split_into_chunks(sorted_pool, group_size):
            batches += _split_into_chunks(group[np.argsort(lengths[group, 1], kind="stable")], batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def _split_into_chunks(indexes: NDArray[np.int64], chunk_size: int) -> list[NDArray[np.int64]]:
    return [indexes[start : start + chunk_size] for start in range(0, len(indexes), chunk_size)]


@torch.inference_mode()
def map_by_length[T, R](
    function: Callable[[Sequence[T]], list[R]],
    items: Sequence[T],
    *,
    max_tokens: int,
    get_length: Callable[[T], int] = len,  # type: ignore[assignment]
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[R]:
    """Calls `function` on batches of at most `max_tokens`, padding included. Results are in the order of `items`."""
    order = sorted(range(len(items)), key=lambda index: -get_length(items[index]))
    results: dict[int, R] = {}
    while (done_count := len(results)) < len(items):
        on_progress(done_count, len(items))
        batch_size = max(max_tokens // get_length(items[order[done_count]]), 1)
        indexes = order[done_count : done_count + batch_size]
        batch_results = map_with_oom_retry(function, [items[index] for index in indexes])
        results.update(zip(indexes, batch_results, strict=True))
    return [results[index] for index in range(len(items))]
