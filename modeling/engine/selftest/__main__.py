import os
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from duologue.errors import BadInput
from modeling.engine import presets
from modeling.engine.run import run_benchmark
from modeling.engine.run_directory import read_run
from modeling.engine.run_logger import Event, RunLogger
from modeling.engine.scoring import require_packages
from modeling.engine.selftest.fixtures import generate_colour_dialogues, write_release, write_untrained_model
from modeling.engine.settings import CONTROLS, NETWORKS, OPTIONAL_PACKAGES, TUNINGS, Settings

_MIN_NETWORK_ACCURACY = 0.9
_LOSS_TOLERANCE = 0.02  # a GPU's kernels do not sum in a fixed order


class CheckError(Exception):
    pass


class _SimulatedInterruptError(Exception):
    pass


def _interrupt_at_checkpoint(event: Event) -> None:
    if "checkpoint" in event:
        raise _SimulatedInterruptError


def check_model(release: Path, directory: Path, settings: Settings) -> dict[str, Any]:
    """Runs the model, and if it trains, runs it again with an interruption. Returns the first run's record."""
    record = run_benchmark(release, directory / "complete", settings, logger=RunLogger())
    if failure := record["bertscore_failure"] or record["contradiction_failure"]:
        raise CheckError(failure)
    if settings.capabilities.has_beam:
        rows = read_run(directory / "complete").read_rows()
        accuracy = sum(row["reply"] == row["gold"] for row in rows) / len(rows)
        if accuracy < _MIN_NETWORK_ACCURACY:
            raise CheckError(f"accuracy={accuracy:.2f} after training, expected at least {_MIN_NETWORK_ACCURACY}.")
    if "training" in record:
        logger = RunLogger()
        with suppress(_SimulatedInterruptError):
            run_benchmark(release, directory / "resumed", settings, logger=RunLogger(_interrupt_at_checkpoint))
        resumed = run_benchmark(release, directory / "resumed", settings, logger=logger, bertscore=False)
        if not any(line.startswith("Resuming") for line in logger.lines):
            raise CheckError("The second run did not resume from its checkpoint.")
        actual = resumed["training"]["best_loss"]
        expected = record["training"]["best_loss"]
        if abs(actual - expected) > _LOSS_TOLERANCE:
            raise CheckError(f"best_loss={actual:.4f} after resuming, expected {expected:.4f}.")
    return record


def check_all_models(directory: Path) -> bool:
    from modeling.engine.hardware import select_device

    print(f"Device: {select_device()}", flush=True)
    release = write_release(directory / "release", generate_colour_dialogues(1400), held_out=60)
    os.environ["DUOLOGUE_BERT_ZH"] = str(write_untrained_model(directory / "bert", "Bert"))
    os.environ["DUOLOGUE_NLI"] = str(write_untrained_model(directory / "nli", "Nli"))
    checkpoint = str(write_untrained_model(directory / "language-model", "Qwen3"))
    presets.CHECKPOINT_INTERVAL_SECONDS["tiny"] = 0  # so that even the shortest training is interrupted before its end
    cases = {model: Settings(model, preset="tiny") for model in ("random", *CONTROLS, "bm25", "bm25-bert")}
    for model in (*NETWORKS, "copy"):
        cases |= {f"{model}, beam {beam}": Settings(model, True, "tiny", beam=beam) for beam in (1, 3)}
    for tuning in TUNINGS:
        cases[f"pretrained, tuning {tuning}"] = Settings(
            "pretrained", True, "tiny", checkpoint=checkpoint, tuning=tuning
        )
    failure_count = 0
    for index, (name, settings) in enumerate(cases.items()):
        start_time = time.monotonic()
        try:
            check_model(release, directory / str(index), settings)
        except Exception:
            failure_count += 1
            print(f"FAILED  {name}\n{traceback.format_exc()}", flush=True)
        else:
            print(f"ok      {name} ({time.monotonic() - start_time:.1f} s)", flush=True)
    print(f"{len(cases) - failure_count} of {len(cases)} checks succeeded.")
    return not failure_count


def main() -> int:
    try:
        require_packages(OPTIONAL_PACKAGES, "The self-test")
    except BadInput as error:
        print(error, file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="duologue-selftest-") as directory:
        return 0 if check_all_models(Path(directory)) else 1


if __name__ == "__main__":
    sys.exit(main())
