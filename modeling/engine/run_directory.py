"""The files of a finished run."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from duologue.errors import BadInput
from modeling.engine.metrics import COLUMN_NAMES, Tallies, compute_tallies, get_metrics_signature, load_tallies

FORMAT_VERSION = 1
RECORD_FILE_NAME = "run.json"
REPLIES_FILE_NAME = "replies.jsonl"
TALLIES_FILE_NAME = "tallies.json"
LOG_FILE_NAME = "log.txt"


@dataclass(frozen=True)
class FinishedRun:
    directory: Path
    record: dict[str, Any]

    def read_rows(self) -> list[dict[str, Any]]:
        with _report_corruption(self.directory):
            rows = list(map(orjson.loads, (self.directory / REPLIES_FILE_NAME).read_bytes().splitlines()))
            if len(rows) != self.record["pairs"]["test"]:
                raise ValueError
            return rows

    def load_article_tallies(self) -> Tallies:
        """Returns [systems, test articles, columns], under the current signature.

        The run is the first system, and `CONTROLS` follow, unless the replies had to be scored again.
        """
        with _report_corruption(self.directory):
            path = self.directory / TALLIES_FILE_NAME
            stored = orjson.loads(path.read_bytes()) if path.exists() else {}
            if stored.get("source") != _identify_source(self.directory, self.record["language"]):
                return tally_reply_rows(self.read_rows(), self.record)
            systems = np.array(stored["systems"], "<f8")  # null becomes NaN
            return np.stack([load_tallies(system.tobytes(), stored["columns"]) for system in systems])


def tally_reply_rows(
    rows: list[dict[str, Any]], record: dict[str, Any], other_replies: Sequence[list[str]] = ()
) -> Tallies:
    """The run is the first system, and `other_replies` follow without BERTScore."""
    article_ids, references, replies = ([row[key] for row in rows] for key in ("article", "gold", "reply"))
    bert_scores = np.full((1 + len(other_replies), len(rows), 3), np.nan)
    if record["bertscore_signature"]:
        bert_scores[0] = [row["bert"] for row in rows]
    return compute_tallies(
        [replies, *other_replies], references, language=record["language"], groups=article_ids, bert_scores=bert_scores
    )


def _identify_source(directory: Path, language: str) -> dict[str, str]:
    with (directory / REPLIES_FILE_NAME).open("rb") as file:
        return {
            "replies_sha256": hashlib.file_digest(file, "sha256").hexdigest(),
            "signature": get_metrics_signature(language),
        }


def write_tallies(directory: Path, tallies: Tallies, language: str) -> None:
    content = {"source": _identify_source(directory, language), "columns": COLUMN_NAMES, "systems": tallies.tolist()}
    (directory / TALLIES_FILE_NAME).write_bytes(orjson.dumps(content))


@contextmanager
def _report_corruption(directory: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(
            f"{directory} is not a finished run: {RECORD_FILE_NAME} or {REPLIES_FILE_NAME} is missing or corrupt."
        ) from error


def read_run(directory: Path) -> FinishedRun:
    with _report_corruption(directory):
        record = json.loads((directory / RECORD_FILE_NAME).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise BadInput(
                f"{directory} has format_version={record['format_version']}, "
                f"and the latest supported is {FORMAT_VERSION}. Upgrade Duologue."
            )
        return FinishedRun(directory, record)
