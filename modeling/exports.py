"""Exports of releases for trainers. They are started here, because a tokenizer is loaded like a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from corpus.models import Release
from corpus.releases import exporting
from corpus.releases.chat import check_chat_options
from corpus.releases.options import ChatOptions
from duologue.accounts.models import User
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.tracker import Tracker
from modeling import jobs
from modeling.engine.hub import load_tokenizer
from modeling.engine.scoring import require_packages


def export_release(
    directory: Path, output_directory: Path, *, format_name: str, options: ChatOptions, tracker: Tracker
) -> dict[str, Any]:
    require_packages(["transformers"] if options.tokenizer else [], "--tokenizer")
    tokenizer = load_tokenizer(options.tokenizer) if options.tokenizer else None
    return exporting.export_release(
        directory, output_directory, format_name=format_name, options=options, tokenizer=tokenizer, tracker=tracker
    )


def start_export(*, release: Release, user: User, format_name: str, options: ChatOptions) -> Job:
    options = options if format_name == "chat" else ChatOptions()
    check_chat_options(options)
    kind = jobs.EXPORT_WINDOWS if options.tokenizer else jobs.EXPORT_RELEASE
    return enqueue_job(
        kind, project=release.project, user=user, release_id=release.pk, format_name=format_name, chat=asdict(options)
    )
