"""External systems on the leaderboard: exports the test contexts, and creates a run from uploaded replies."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import PurePosixPath
from typing import IO

import orjson
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from corpus.models import Release
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User
from duologue.files import storage
from duologue.files.sources import Source
from modeling.engine import data
from modeling.engine.settings import UPLOADED, Settings
from modeling.models import Run
from modeling.reply_files import read_ordered_replies
from modeling.runs.starting import check_three_splits, start_runs


@contextmanager
def _open_test_split(release: Release) -> Iterator[data.Release]:
    check_three_splits(release)
    with storage.extract_stored_directory(release.key, ["manifest.json", "test.jsonl"]) as directory:
        yield data.open_release(directory)


def export_test_contexts(release: Release) -> str:
    with _open_test_split(release) as release_data:
        return release_data.export_test_contexts()


def _find_unused_name(release: Release, system: str) -> str:
    used_names = set(release.runs.values_list("system", flat=True))
    candidates = chain([system], (f"{system[:72]} ({number})" for number in count(2)))
    return next(name for name in candidates if name not in used_names)


def upload_replies(
    *, release: Release, user: User, system: str, file: UploadedFile, bertscore: bool, encoding: str = ""
) -> Run:
    def open_upload() -> IO[bytes]:
        file.seek(0)
        return io.BytesIO(file.read())

    with _open_test_split(release) as release_data:
        source = Source(PurePosixPath(file.name or ""), file.size or 0, open_upload, chosen_encoding=encoding)
        replies = read_ordered_replies(source, release_data.read_pairs("test"))
    upload_key = storage.store_file("uploads", io.BytesIO(orjson.dumps(replies)))
    with transaction.atomic():
        lock_project(release.project_id)
        settings = Settings(UPLOADED, system=_find_unused_name(release, system))
        (run,) = start_runs(release=release, user=user, settings_list=[settings], bertscore=bertscore)
        run.upload_key = upload_key
        run.save(update_fields=["upload_key"])
    return run
