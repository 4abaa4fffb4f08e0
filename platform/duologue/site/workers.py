"""Starts worker processes: one for each queue, so that training blocks no other job, and one for each GPU."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock

from duologue.jobs.kinds import MODEL_SPEAKER_QUEUE
from duologue.processes import exit_with_parent, start_child
from duologue.site.startup import open_database

_PROBE_TIMEOUT_SECONDS = 120


def detect_gpus() -> tuple[dict[str, str], str]:
    """Return the name of each usable GPU, keyed by its id, and why any other is unusable."""
    if not shutil.which("nvidia-smi"):
        return {}, ""  # skip the probe, which takes seconds to import PyTorch
    with start_child("modeling.engine.probe", stdout=subprocess.PIPE) as probe:
        try:
            result = json.loads(probe.communicate(timeout=_PROBE_TIMEOUT_SECONDS)[0])
        except subprocess.TimeoutExpired:
            probe.kill()
            return {}, f"The GPU probe did not finish in {_PROBE_TIMEOUT_SECONDS} s."
        except ValueError:
            return {}, f"The GPU probe exited with status {probe.returncode}."
    return result["gpus"], " ".join(result["errors"])


def run_workers(queues: Sequence[str], gpu: tuple[str, str] | None, gpu_error: str) -> None:
    exit_with_parent()
    open_database()
    from duologue.jobs.worker import consume_queue, prepare_broker

    gpus: dict[str, str] = {}
    if queues == ["gpu"] and not (gpu or gpu_error):
        gpus, gpu_error = detect_gpus()
    if len(queues) > 1 or gpus:
        prepare_broker(queues)
        supervise_workers(queues)
        threading.Event().wait()
    if gpu_error:
        print(f"A GPU cannot be used: {gpu_error}", file=sys.stderr)
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu[0] if gpu else ""  # chats must not take a run's GPU memory
    if queues[0] == MODEL_SPEAKER_QUEUE:
        from modeling.speakers.driver import start_speaker_driver

        start_speaker_driver()
    # A second worker for the same GPU blocks here until the first exits.
    with FileLock(Path(tempfile.gettempdir(), f"duologue-{gpu[0]}.lock"), mode=0o666) if gpu else nullcontext():
        consume_queue(queues[0], gpu[1] if gpu else "CPU", gpu_error)


def supervise_workers(queues: Sequence[str]) -> None:
    """Start workers for `queues` in the background. Each is restarted when it exits, and all exit with this process."""
    for queue in queues:
        gpus, gpu_error = detect_gpus() if queue == "gpu" else ({}, "")
        for device_arguments in [["--gpu", *gpu] for gpu in gpus.items()] or [[]]:
            arguments = ["--queue", queue, f"--gpu-error={gpu_error}", *device_arguments]
            threading.Thread(target=_supervise_worker, args=arguments, daemon=True).start()


def _supervise_worker(*arguments: str) -> None:
    while True:
        # A new session, so that Ctrl-C signals only this process. The worker exits when its parent does.
        with start_child("duologue.site.cli", "worker", *arguments, start_new_session=True) as worker:
            exit_code = worker.wait()
        print(f"The {arguments[1]} worker exited with status {exit_code}; restarting it.", file=sys.stderr)
        time.sleep(2)
