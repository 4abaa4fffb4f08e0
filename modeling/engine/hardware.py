"""Device selection and out-of-memory recovery."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from duologue.errors import BadInput
from modeling.engine.memory import get_host_memory_bytes, is_out_of_memory
from modeling.engine.messages import Message

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    micro_batch_count: int = 1  # per batch; above 1 where memory is known to be limited

    def __str__(self) -> str:
        thread_count = torch.get_num_threads()
        cpu_name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
        cpu_description = f"{cpu_name}, {thread_count} thread{'s' * (thread_count > 1)}"
        description = torch.cuda.get_device_name(self.device) if self.is_gpu else cpu_description
        return f"{description}, {'bf16' if self.bf16 else 'fp32'}"

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.bf16 else torch.float32

    def get_memory_bytes(self) -> int:
        """A GPU's free memory, or all of the host's."""
        return torch.cuda.mem_get_info(self.device)[0] if self.is_gpu else get_host_memory_bytes()

    def get_max_batch_tokens(self, cpu_limit: int, gpu_limit: int) -> int:
        return (gpu_limit if self.is_gpu else cpu_limit) // self.micro_batch_count

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def to_tensor(self, array: NDArray[Any]) -> torch.Tensor:
        """Copies through pinned memory, so that the transfer to a GPU does not wait for queued kernels."""
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if self.is_gpu else tensor).to(self.device, non_blocking=True)


def select_device() -> Hardware:
    if torch.cuda.is_available():
        torch.backends.cuda.enable_cudnn_sdp(False)  # it builds a plan per shape, and length buckets have hundreds
        return Hardware(torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False))
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory: by default each large tensor gets a new mmap, and incurs its page faults again.
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    capabilities = torch.cpu.get_capabilities()
    return Hardware(torch.device("cpu"), bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")))


def catch_out_of_memory[R](function: Callable[[], R], *, can_reduce_batch: bool) -> R | None:
    """Returns None if `function` ran out of memory. Its allocations have been released by then."""
    try:
        return function()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    if not can_reduce_batch:
        raise BadInput(Message.OUT_OF_MEMORY)
    torch.cuda.empty_cache()
    return None


def map_with_oom_retry[T, R](function: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    results = catch_out_of_memory(lambda: function(items), can_reduce_batch=len(items) > 1)
    if results is None:
        midpoint = len(items) // 2
        return map_with_oom_retry(function, items[:midpoint]) + map_with_oom_retry(function, items[midpoint:])
    return results
