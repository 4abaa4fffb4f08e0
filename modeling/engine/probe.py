"""Prints the GPUs that PyTorch can use, and the errors of the others, for a worker that must not load CUDA itself."""

import json
from typing import TypedDict


class ProbeResult(TypedDict):
    gpus: dict[str, str]  # description by CUDA device id
    errors: list[str]


def probe_gpus() -> ProbeResult:
    result = ProbeResult(gpus={}, errors=[])
    try:
        import torch

        torch.cuda.init()
    except (ImportError, AssertionError, RuntimeError) as error:  # a CPU-only build raises AssertionError
        result["errors"].append(str(error).partition("\n")[0])
        return result
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        try:
            # A GPU that this build has no kernels for is listed too, and fails only when one is launched.
            torch.ones(2, device=index).sum().item()
        except RuntimeError as error:
            result["errors"].append(f"{gpu.name}: {error}".partition("\n")[0])
        else:
            result["gpus"][f"GPU-{gpu.uuid}"] = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    return result


if __name__ == "__main__":
    print(json.dumps(probe_gpus()))
