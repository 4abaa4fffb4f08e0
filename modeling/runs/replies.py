"""The replies of finished runs. All runs of a release have the same test pairs in the same order."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import orjson
from django.core.files.storage import default_storage

from corpus.availability import get_excluded_dialogues
from modeling.models import Run


@lru_cache(maxsize=12)
def _read_reply_lines(key: str) -> list[bytes]:
    with default_storage.open(key) as file:
        return file.read().splitlines()


def get_dialogue_name(pair_id: str) -> str:
    return pair_id.rpartition("#")[0]


@lru_cache(maxsize=12)
def _get_dialogue_names(key: str) -> list[str]:
    return [get_dialogue_name(orjson.loads(line)["id"]) for line in _read_reply_lines(key)]


def get_usable_pair_indexes(run: Run) -> Sequence[int]:
    """Returns the indexes of the test pairs whose dialogue has not been excluded since the release."""
    excluded_names = set(get_excluded_dialogues(run.project_id).values_list("name", flat=True))
    if not excluded_names:
        return range((run.record or {})["pairs"]["test"])
    return [index for index, name in enumerate(_get_dialogue_names(run.replies_key)) if name not in excluded_names]


def read_reply_rows(run: Run, indexes: Iterable[int]) -> list[dict[str, Any]]:
    lines = _read_reply_lines(run.replies_key)
    return [orjson.loads(lines[index]) for index in indexes]


def build_reply_comparison(runs: Sequence[Run], indexes: Sequence[int]) -> list[dict[str, Any]]:
    """Returns one row for each test pair in `indexes`, with the reply of every run."""
    rows_by_run = [read_reply_rows(run, indexes) for run in runs]
    return [
        pair_rows[0]
        | {
            "context": list(zip(pair_rows[0]["context"], pair_rows[0]["by_replier"], strict=True)),
            "sentence": max((row["sentence"] for row in pair_rows), key=len),
            "replies": [(run.title, row["reply"]) for run, row in zip(runs, pair_rows, strict=True)],
        }
        for pair_rows in zip(*rows_by_run, strict=True)
    ]
