"""One benchmark run: reads a release directory and writes a run directory."""

import json
import math
import platform
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, fields
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import orjson

from duologue.errors import BadInput
from modeling.engine.controls import get_control_replies
from modeling.engine.data import Pair, open_release, open_train_releases
from modeling.engine.faithfulness import FaithfulnessScorer
from modeling.engine.groups import get_pair_groups, score_groups
from modeling.engine.hub import report_downloads
from modeling.engine.memory import report_out_of_memory
from modeling.engine.messages import Message
from modeling.engine.metrics import LOSS, LOSS_TOKENS, summarize_tallies
from modeling.engine.models import build_model
from modeling.engine.run_context import MODEL_DIRECTORY_NAME, RunContext
from modeling.engine.run_directory import (
    FORMAT_VERSION,
    LOG_FILE_NAME,
    RECORD_FILE_NAME,
    REPLIES_FILE_NAME,
    FinishedRun,
    write_tallies,
)
from modeling.engine.run_logger import RunLogger
from modeling.engine.scoring import ScoringResult, require_packages, score_replies
from modeling.engine.settings import (
    CHECKPOINT_FILE_NAME,
    COMPLETIONS_FILE_NAME,
    CONTROLS,
    UPLOADED,
    Connection,
    Settings,
)

UNFINISHED_FILE_NAME = "unfinished.json"

_SCORED_SPLITS = ("train", "test")
_PACKAGES = ("duologue", "numpy", "rjieba", "sacrebleu", "bm25s", "torch", "transformers", "peft")


def run_benchmark(
    release_directory: Path,
    output_directory: Path,
    settings: Settings,
    *,
    logger: RunLogger,
    bertscore: bool = True,
    accumulate: int = 1,
    replies: Sequence[str] | None = None,
    group_by: str | None = None,
    train_on: Sequence[Path] = (),
    connection: Connection | None = None,
) -> dict[str, Any]:
    """Resumes from a checkpoint of the same run in `output_directory`, if any. `replies` are an uploaded system's."""
    start_time = time.monotonic()
    logger.report_progress("reading")
    release = open_release(release_directory)
    train_releases = open_train_releases(release, train_on)
    if train_releases:
        settings.require_training()
    run_context = RunContext(
        release,
        settings,
        output_directory,
        logger,
        accumulate,
        train_on=train_releases,
        connection=connection or Connection(),
    )
    require_packages(settings.packages, settings.model)
    test_pairs = run_context.prepare_pairs(release.read_pairs("test"))
    if settings.with_doc and not all(map(release.count_pairs_with_article_text, _SCORED_SPLITS)):
        raise BadInput(Message.MISSING_ARTICLES)
    expected_reply_count = len(test_pairs) if settings.model == UPLOADED else 0
    if len(replies or ()) != expected_reply_count:
        raise BadInput(
            f"--model {UPLOADED} requires one reply for each of the {len(test_pairs):,} test pairs, "
            "and no other model accepts replies."
        )
    pair_groups = get_pair_groups(release, group_by) if group_by else None
    identity = {**asdict(settings), "release_sha256": release.checksum}
    identity["train_on"] = [source.checksum for source in train_releases]
    _prepare_output_directory(output_directory, identity, settings.resume_file_name)

    with report_downloads(logger), report_out_of_memory():
        replies = replies or build_model(run_context)([pair._replace(reply="") for pair in test_pairs])
        losses = _compute_article_losses(run_context, test_pairs)
    run_context.compute_loss = None  # frees the model's memory for BERTScore
    article_text_counts = {split: release.count_pairs_with_article_text(split) for split in _SCORED_SPLITS}
    replies_by_system = [replies, *get_control_replies(release, test_pairs)]
    result = score_replies(
        replies_by_system,
        [pair.reply for pair in test_pairs],
        language=release.language,
        groups=[pair.article_id for pair in test_pairs],
        bertscore=bertscore,
        logger=logger,
    )
    result.tallies[0][:, [LOSS, LOSS_TOKENS]] = losses or math.nan
    faithfulness = FaithfulnessScorer(release, replies_by_system, logger)
    run_context.record_fields |= faithfulness.add_grounding(result.tallies)
    run_context.record_fields |= faithfulness.add_contradictions(result.tallies, is_enabled=bertscore)
    _write_replies(output_directory / REPLIES_FILE_NAME, test_pairs, replies, result)
    write_tallies(output_directory, result.tallies, release.language)
    record = {
        "format_version": FORMAT_VERSION,
        **identity,
        "language": release.language,
        "pairs": {split: release.pair_counts[split] for split in _SCORED_SPLITS},
        "train_pair_count": release.pair_counts["train"] if settings.reads_train else 0,
        "excluded_dialogue_count": 0,
        "pairs_with_article_text": article_text_counts,
        **result.summary,
        "controls": dict(zip(CONTROLS, map(summarize_tallies, result.tallies[1:]), strict=True)),
        "device": "CPU",
        "versions": _get_versions(),
        "seconds": round(time.monotonic() - start_time, 2),
        **run_context.record_fields,
    }
    if pair_groups:
        rows = FinishedRun(output_directory, record).read_rows()
        record |= {"group_by": group_by, "groups": score_groups(release, pair_groups, rows, record)}
    (output_directory / LOG_FILE_NAME).write_text("".join(f"{line}\n" for line in logger.lines), encoding="utf-8")
    (output_directory / UNFINISHED_FILE_NAME).write_text(json.dumps(record, indent=2))
    (output_directory / UNFINISHED_FILE_NAME).replace(output_directory / RECORD_FILE_NAME)
    for checkpoint_path in output_directory.glob(f"{settings.resume_file_name}*"):
        checkpoint_path.unlink()
    return record


def _compute_article_losses(run_context: RunContext, test_pairs: Sequence[Pair]) -> list[tuple[float, int]]:
    """The gold replies' loss and token count for each test article, sorted by id. Empty if the model has no loss."""
    if run_context.compute_loss is None:
        return []
    losses: list[tuple[float, int]] = []
    done_count = 0
    for _article_id, group in groupby(sorted(test_pairs, key=attrgetter("article_id")), attrgetter("article_id")):
        run_context.logger.report_progress("scoring", done_count, len(test_pairs))
        pairs = list(group)
        losses.append(run_context.compute_loss(pairs))
        done_count += len(pairs)
    return losses


def _prepare_output_directory(directory: Path, identity: dict[str, Any], resume_file_name: str) -> None:
    marker = directory / UNFINISHED_FILE_NAME
    if (directory / RECORD_FILE_NAME).exists():
        raise BadInput(f"{directory} already contains a finished run. Use another --out.")
    # A setting that an earlier version did not store has its default.
    defaults: dict[str, Any] = {field.name: field.default for field in fields(Settings)} | {"train_on": []}
    can_resume = any((directory / name).exists() for name in (CHECKPOINT_FILE_NAME, COMPLETIONS_FILE_NAME))
    if marker.exists() and can_resume and defaults | json.loads(marker.read_bytes()) != identity:
        raise BadInput(
            f"{directory} contains an unfinished run with other settings. Repeat those, or use another --out."
        )
    if (
        directory.exists()
        and not marker.exists()
        and any(path.name != resume_file_name for path in directory.iterdir())
    ):
        raise BadInput(f"{directory} is not an empty directory.")
    directory.mkdir(parents=True, exist_ok=True)
    marker.write_text(json.dumps(identity))
    # The checkpoint restores the weights, together with the training history that the record needs.
    shutil.rmtree(directory / MODEL_DIRECTORY_NAME, ignore_errors=True)


def _write_replies(path: Path, test_pairs: Sequence[Pair], replies: Sequence[str], result: ScoringResult) -> None:
    with path.open("wb") as file:
        for index, (pair, reply) in enumerate(zip(test_pairs, replies, strict=True)):
            row = {
                "id": pair.id,
                "article": pair.article_id,
                "context": pair.context,
                "by_replier": pair.by_replier,
                "sentence": pair.sentence,
                "gold": pair.reply,
                "reply": reply,
                "bert": None if result.bert_scores is None else result.bert_scores[0, index].tolist(),
            }
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def _get_versions() -> dict[str, str | None]:
    def get_installed_version(name: str) -> str | None:
        try:
            return version(name)
        except PackageNotFoundError:
            return None  # run from a checkout

    package_versions = {name: get_installed_version(name) for name in _PACKAGES if name in sys.modules}
    return {"python": platform.python_version(), **package_versions}
