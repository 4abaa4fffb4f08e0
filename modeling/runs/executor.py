"""Executes a run on a worker: starts the engine as a child process, and stores its events and output files."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from django.core.files.storage import default_storage
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from duologue.errors import BadInput
from duologue.files import storage
from duologue.jobs.models import Job
from duologue.jobs.services import reset_attempt_limit
from duologue.processes import start_child
from duologue.tracker import Tracker
from modeling.engine.run_directory import LOG_FILE_NAME, REPLIES_FILE_NAME, read_run
from modeling.engine.settings import COMPLETIONS_FILE_NAME, Settings
from modeling.models import Run
from modeling.runs.errors import translate_engine_error
from modeling.runs.releases import extract_releases

STAGE_LABELS = {
    "reading": gettext_noop("Reading"),
    "downloading": gettext_noop("Downloading the model (MB)"),
    "retrieving": gettext_noop("Retrieving candidates"),
    "training": gettext_noop("Training"),
    "replying": gettext_noop("Replying"),
    "scoring": gettext_noop("Scoring"),
}

_SAVE_INTERVAL_SECONDS = 1
_DRAIN_TIMEOUT_SECONDS = 60  # for a served model's answers in flight
_MAX_LOG_CHARACTERS = 100_000
_MAX_ACCUMULATION_STEPS = 16
_UPLOAD_FILENAME = "uploaded.json"


class RunExecutor:
    def __init__(self, run: Run, job: Job, tracker: Tracker) -> None:
        self._run = run
        self._job = job
        self._tracker = tracker
        tracker.reserved_bytes = 0  # its rows are small, and refusing one would orphan the file that it publishes
        self._resume_file_name = Settings(**run.settings_dict).resume_file_name
        self._train_directories: list[Path] = []
        self._progress: tuple[str, int, int] = (STAGE_LABELS["reading"], 0, 0)

    def execute(self) -> None:
        run = self._run
        self._tracker.report(*self._progress)
        with (
            extract_releases([run.release_id, *(run.train_on or ())]) as directories,
            storage.create_scratch_directory() as output_directory,
            self._keep_paid_answers(output_directory),
        ):
            release_directory = directories[run.release_id]
            self._train_directories = [directories[release_id] for release_id in run.train_on or ()]
            if run.resume_key and default_storage.exists(run.resume_key):  # it can be missing from a restored backup
                storage.fetch_stored_file(run.resume_key, output_directory / self._resume_file_name)
            if run.upload_key:
                storage.fetch_stored_file(run.upload_key, release_directory / _UPLOAD_FILENAME)
            exit_code = self._run_engine_with_oom_retry(release_directory, output_directory)
            if exit_code:
                cause = run.log.rstrip().rpartition("\n")[2] if exit_code > 0 else signal.Signals(-exit_code).name
                raise BadInput(_("The run stopped: %(cause)s") % {"cause": translate_engine_error(cause)})
            self._tracker.report(gettext_noop("Storing"))
            (output_directory / LOG_FILE_NAME).write_text(run.log, encoding="utf-8")  # includes the earlier attempts
            store_run_results(run, output_directory, self._tracker)

    @contextmanager
    def _keep_paid_answers(self, output_directory: Path) -> Iterator[None]:
        """If a served run fails or is cancelled, stores the answers since its last checkpoint too."""
        try:
            yield
        except BaseException:
            path = output_directory / COMPLETIONS_FILE_NAME
            if path.exists():
                with path.open("rb") as file:
                    new_key = storage.store_file("checkpoints", file)
                runs = Run.objects.filter(pk=self._run.pk, job__attempt=self._job.attempt, key="")
                old_key = runs.values_list("resume_key", flat=True).first()
                if unused_key := old_key if runs.update(resume_key=new_key) else new_key:
                    default_storage.delete(unused_key)
            raise

    def _run_engine_with_oom_retry(self, release_directory: Path, output_directory: Path) -> int:
        """Doubles `--accumulate` after each SIGKILL: on a CPU, the OOM killer leaves the engine no error to catch."""
        accumulation_steps = 1
        while True:
            exit_code = self._run_engine(release_directory, output_directory, accumulation_steps)
            if exit_code != -signal.SIGKILL or accumulation_steps >= _MAX_ACCUMULATION_STEPS:
                return exit_code
            accumulation_steps *= 2
            self._append_log(
                f"The engine received SIGKILL, probably out of memory. Retrying with --accumulate={accumulation_steps}."
            )

    def _run_engine(self, release_directory: Path, output_directory: Path, accumulation_steps: int) -> int:
        option_values = (
            self._run.settings_dict
            | asdict(self._run.get_connection())
            | {
                "out": output_directory,
                "accumulate": accumulation_steps,
                "no_bertscore": not self._run.bertscore,
                "replies": release_directory / _UPLOAD_FILENAME if self._run.upload_key else None,
            }
        )
        options = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in option_values.items()
            if value is not False and value not in (None, "")
        ]
        options += [f"--train-on={directory}" for directory in self._train_directories]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
        # Use half the cores: web processes may share the machine, and training stalls when a thread waits for a core.
        thread_limits = {"OMP_NUM_THREADS": str(max((os.process_cpu_count() or 1) // 2, 1))}
        with start_child(
            "modeling.engine",
            str(release_directory),
            "--events",
            *options,
            cwd=release_directory,  # where a model name cannot resolve to an unrelated relative path
            environment_defaults=thread_limits,
            **pipes,
        ) as engine:
            try:
                for lines in _iter_line_batches(engine):
                    self._handle_events([_parse_event(line) for line in lines], output_directory)
                return engine.wait()
            finally:
                if self._run.endpoint:
                    engine.terminate()
                    with suppress(subprocess.TimeoutExpired):
                        engine.wait(_DRAIN_TIMEOUT_SECONDS)
                engine.kill()

    def _handle_events(self, events: list[dict[str, Any]], output_directory: Path) -> None:
        run = self._run
        for event in events:
            if "log" in event:
                self._append_log(event["log"])
            elif "stage" in event:
                self._progress = STAGE_LABELS[event["stage"]], event["done"], event["total"]
                run.seconds_left = event["seconds_left"]
            run.curve = event.get("curve", run.curve)
        self._tracker.report(*self._progress)
        stale_key = ""
        if any("checkpoint" in event for event in events):
            try:
                with (output_directory / self._resume_file_name).open("rb") as checkpoint:
                    new_key = storage.store_file("checkpoints", checkpoint)
                    stale_key = run.resume_key
                    run.resume_key = new_key
            except FileNotFoundError:
                pass  # the run has finished since the event
            except BadInput as error:
                self._append_log(f"Could not store this checkpoint; the run continues. {error}")
        if events:
            with self._tracker.write_transaction():
                run.save(update_fields=["log", "curve", "seconds_left", "resume_key"])
                if stale_key:
                    reset_attempt_limit(self._job)
        if stale_key:
            default_storage.delete(stale_key)

    def _append_log(self, line: str) -> None:
        self._run.log = f"{self._run.log}{line}\n".replace("\0", "")[-_MAX_LOG_CHARACTERS:]


def _parse_event(line: str) -> dict[str, Any]:
    """Returns the JSON event in `line`. Other output of the engine or its libraries becomes a `log` event."""
    text, marker, payload = line.rstrip().partition('{"event": ')
    if marker and payload.endswith("}}"):
        return json.loads(marker + payload)["event"]
    return {"log": text}


def _iter_line_batches(engine: subprocess.Popen[str]) -> Iterator[list[str]]:
    """Yields the new output lines once a second, even if there are none, so that the caller detects a cancellation."""
    lines: SimpleQueue[str | None] = SimpleQueue()

    def read_stdout() -> None:
        for line in engine.stdout or ():
            lines.put(line)
        lines.put(None)

    threading.Thread(target=read_stdout, daemon=True).start()
    while True:
        deadline = time.monotonic() + _SAVE_INTERVAL_SECONDS
        batch = []
        try:
            while (line := lines.get(timeout=max(deadline - time.monotonic(), 0))) is not None:
                batch.append(line)
        except Empty:
            yield batch
        else:
            yield batch
            return


def store_run_results(run: Run, run_directory: Path, tracker: Tracker) -> None:
    finished_run = read_run(run_directory)
    stale_key = run.resume_key or run.upload_key
    run.record = finished_run.record
    run.set_tallies(finished_run.load_article_tallies())
    run.key = storage.store_directory(storage.create_storage_key("runs"), run_directory)
    run.resume_key = ""
    run.upload_key = ""
    run.seconds_left = None
    with (run_directory / REPLIES_FILE_NAME).open("rb") as replies:
        run.replies_key = storage.store_file("replies", replies)
    with tracker.write_transaction():
        run.save()
    if stale_key:
        default_storage.delete(stale_key)
