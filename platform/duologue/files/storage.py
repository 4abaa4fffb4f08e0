"""File storage. Write a file under a new key, then update the row, so that readers never see a partial file."""

import io
import logging
import re
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from filelock import FileLock

from duologue.database import is_disk_full_error
from duologue.errors import BadInput
from duologue.files.backends import PARTIAL_SUFFIX

STORAGE_KEY_PATTERN = re.compile(r"[a-z]+/[0-9a-f]{32}")

_CHUNK_BYTES = 1 << 20
_TEMPORARY_PREFIX = ".duologue-scratch-"
_PARTIAL_FILE_TTL_SECONDS = 3600


def create_storage_key(key_prefix: str) -> str:
    return f"{key_prefix}/{uuid.uuid4().hex}"


def store_file(key_prefix: str, content: IO[bytes] | File) -> str:
    return store_file_at_key(create_storage_key(key_prefix), content if isinstance(content, File) else File(content))


def store_file_at_key(key: str, file: File) -> str:
    try:
        return default_storage.save(key, file)
    except Exception as error:  # each storage backend has its own exception classes
        parameters = {"cause": getattr(error, "strerror", None) or error}
        status = getattr(error, "response", None) and error.response["ResponseMetadata"]["HTTPStatusCode"]  # type: ignore[attr-defined]
        if is_disk_full_error(error) or (status or 0) >= 500:  # S3 has no error code for a full disk
            raise BadInput(_("The storage did not take a file, and may be full: %(cause)s") % parameters) from error
        raise BadInput(_("The storage did not take a file: %(cause)s") % parameters) from error


def open_stored_stream(key: str) -> IO[bytes]:
    """Open `key` for sequential reading. S3's `open` would download the whole object before the first byte."""
    bucket = getattr(default_storage, "bucket", None)
    if bucket is None:
        return default_storage.open(key)
    try:
        return bucket.Object(key).get()["Body"]
    except bucket.meta.client.exceptions.NoSuchKey as error:
        raise FileNotFoundError(key) from error


def delete_partial_files() -> None:
    """Delete what killed processes were writing to the local storage."""
    delete_old_files(Path(settings.MEDIA_ROOT).glob(f"*/*{PARTIAL_SUFFIX}"), _PARTIAL_FILE_TTL_SECONDS)


def delete_old_files(paths: Iterable[Path], min_age_seconds: float) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime >= min_age_seconds:
                path.unlink()


def list_storage_keys() -> list[str]:
    try:
        key_prefixes = default_storage.listdir("")[0]
        keys = [
            f"{key_prefix}/{name}" for key_prefix in key_prefixes for name in default_storage.listdir(key_prefix)[1]
        ]
    except Exception as error:
        raise BadInput(f"The storage cannot be read: {error}") from error
    return sorted(filter(STORAGE_KEY_PATTERN.fullmatch, keys))


def check_storage_writable() -> None:
    """Write a test file and log a warning if that fails. SeaweedFS also creates its bucket on this first write."""
    try:
        default_storage.delete(store_file("uploads", io.BytesIO(b"trial")))
    except BadInput as error:
        logging.getLogger(__name__).warning("%s", error)


def list_directory_files(directory: Path) -> list[Path]:
    return sorted((path for path in directory.rglob("*") if path.is_file()), key=Path.as_posix)


def store_directory(key: str, path: Path) -> str:
    """Store the directory `path` as a zip whose bytes depend only on the file names and contents. Return `key`."""
    with create_scratch_directory() as temporary_directory, (temporary_directory / "packed").open("w+b") as zip_file:
        with ZipFile(zip_file, "w") as archive:
            for file in list_directory_files(path):
                entry = ZipInfo(file.relative_to(path).as_posix())
                # Model weights barely compress.
                entry.compress_type = ZIP_STORED if file.suffix == ".safetensors" else ZIP_DEFLATED
                entry.file_size = file.stat().st_size
                entry._compresslevel = 1  # type: ignore[attr-defined]  # public only from Python 3.13
                entry.external_attr = 0o644 << 16
                with file.open("rb") as source, archive.open(entry, "w") as target:
                    shutil.copyfileobj(source, target, _CHUNK_BYTES)
        return store_file_at_key(key, File(zip_file))


def fetch_stored_file(key: str, path: Path) -> None:
    with closing(open_stored_stream(key)) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target, _CHUNK_BYTES)


@contextmanager
def extract_stored_directory(key: str, member_names: Iterable[str] | None = None) -> Iterator[Path]:
    with create_scratch_directory() as temporary_directory:
        with default_storage.open(key) as zip_file, ZipFile(zip_file) as archive:
            archive.extractall(temporary_directory, member_names)
        yield temporary_directory


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary directory. First delete those of killed processes, which can hold gigabytes of checkpoints."""
    for lock_path in Path(parent or gettempdir()).glob(f"{_TEMPORARY_PREFIX}*/lock"):
        with suppress(OSError), FileLock(lock_path, timeout=0):
            if (lock_path.parent / "files").exists():
                shutil.rmtree(lock_path.parent)
    with TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=parent) as root, FileLock(Path(root, "lock")):
        directory = Path(root, "files")
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory)


def stream_stored_zip(key: str, filename: str) -> StreamingHttpResponse:
    """Stream the zip stored under `key`. Under ASGI, FileResponse would first read all of it into memory."""

    async def read_chunks() -> AsyncIterator[bytes]:
        with closing(await sync_to_async(open_stored_stream)(key)) as file:
            while chunk := await sync_to_async(file.read)(_CHUNK_BYTES):
                yield chunk

    headers = {
        "Content-Disposition": content_disposition_header(True, filename),
        "Content-Length": default_storage.size(key),
    }
    return StreamingHttpResponse(read_chunks(), content_type="application/zip", headers=headers)
