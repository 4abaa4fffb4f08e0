"""Recognizes and predicts a lack of memory. It imports no PyTorch."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duologue.errors import BadInput
from modeling.engine.messages import Message

_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
_FULL_TUNING_BYTES_PER_PARAMETER = 16  # the weight, its gradient and Adam's two moments, in fp32


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(re.search("out of memory|allocate memory|ALLOC_FAILED", str(error)))


@contextmanager
def report_out_of_memory() -> Iterator[None]:
    """For what smaller batches cannot help: loading weights, moving them to the device, and the optimizer's state."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise BadInput(Message.MODEL_TOO_LARGE) from error


def get_host_memory_bytes() -> int:
    physical_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container_limit = _CGROUP_LIMIT_PATH.read_text().strip() if _CGROUP_LIMIT_PATH.exists() else ""
    return min(physical_bytes, int(container_limit)) if container_limit.isdecimal() else physical_bytes


def check_language_model_fits(
    parameter_count: int, *, weight_bytes: int, tunes_fully: bool, available_bytes: int
) -> None:
    """Counts only what no batch size changes, so a run that is refused could not have finished."""
    frozen_bytes = parameter_count * weight_bytes
    required_bytes = parameter_count * _FULL_TUNING_BYTES_PER_PARAMETER if tunes_fully else frozen_bytes
    if required_bytes > available_bytes:
        sizes = {"required": required_bytes, "available": available_bytes, "lora": frozen_bytes}
        message = Message.USE_LORA if frozen_bytes <= available_bytes else Message.USE_SMALLER_CHECKPOINT
        raise BadInput(message % {name: f"{size / 1e9:.1f}" for name, size in sizes.items()})
