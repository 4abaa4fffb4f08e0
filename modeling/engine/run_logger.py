"""Reports a run's log lines and progress to its caller, as JSON-serializable events."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

type Event = dict[str, Any]

_PROGRESS_INTERVAL_SECONDS = 0.25
_MIN_SECONDS_FOR_ESTIMATE = 3


class RunLogger:
    def __init__(self, on_event: Callable[[Event], None] = lambda event: None) -> None:
        self.emit = on_event
        self.lines: list[str] = []
        self._stage = ""
        self._done_at_stage_start = 0
        self._stage_start_time = 0.0
        self._last_report_time = 0.0

    def log(self, line: str) -> None:
        self.lines.append(line)
        self.emit({"log": line})

    @contextmanager
    def restore_stage(self) -> Iterator[None]:
        """Returns to the current stage if the block reports another."""
        stage = self._stage
        yield
        if stage and stage != self._stage:
            self.report_progress(stage)

    def report_progress(self, stage: str, done: int = 0, total: int = 0) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage = stage
            self._done_at_stage_start = done
            self._stage_start_time = now
        elif now - self._last_report_time < _PROGRESS_INTERVAL_SECONDS:
            return
        self._last_report_time = now
        elapsed_seconds = now - self._stage_start_time
        done_since_start = done - self._done_at_stage_start
        seconds_left = None
        if done_since_start > 0 and elapsed_seconds > _MIN_SECONDS_FOR_ESTIMATE:
            seconds_left = round((total - done) * elapsed_seconds / done_since_start)
        self.emit({"stage": stage, "done": done, "total": total, "seconds_left": seconds_left})
