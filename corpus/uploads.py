"""Uploaded files and exports, kept in storage for a day so that any node can read them."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from django.core.files.storage import default_storage
from django.core.files.uploadedfile import UploadedFile
from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from corpus.models import Upload
from duologue.accounts.models import Project, User
from duologue.files.sources import Source
from duologue.files.storage import create_storage_key, store_directory, store_file, stream_stored_zip
from duologue.jobs.models import Job


def save_upload(*, project: Project, files: Sequence[UploadedFile], user: User | None = None) -> Upload:
    entries = [{"name": file.name, "size": file.size, "key": store_file("uploads", file)} for file in files]
    return project.uploads.create(files=entries, created_by=user)


def save_export(project: Project, directory: Path, filename: str) -> Upload:
    key = store_directory(create_storage_key("uploads"), directory)
    return project.uploads.create(
        files=[{"name": filename, "size": default_storage.size(key), "key": key}], is_export=True
    )


def stream_export(project: Project, export_id: int) -> StreamingHttpResponse:
    (file,) = get_object_or_404(project.uploads, pk=export_id, is_export=True).files
    return stream_stored_zip(file["key"], file["name"])


def _open_stored_file(key: str) -> IO[bytes]:
    return default_storage.open(key).file  # type: ignore[return-value]


def get_upload_sources(upload: Upload) -> list[Source]:
    return [
        Source(PurePosixPath(file["name"]), file["size"], partial(_open_stored_file, file["key"]))
        for file in upload.files
    ]


def delete_old_uploads() -> None:
    active_jobs = Job.objects.filter(state__in=Job.ACTIVE)
    active_upload_ids = [
        parameters.get("upload_id", 0) for parameters in active_jobs.values_list("parameters", flat=True)
    ]
    for upload in Upload.objects.filter(created_at__lt=timezone.now() - timedelta(days=1)).exclude(
        id__in=active_upload_ids
    ):
        for file in upload.files:
            default_storage.delete(file["key"])
        upload.delete()
