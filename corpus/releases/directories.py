"""Release directories on disk: staging, checksums, and reading one back."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from django.utils.translation import gettext as _

from corpus.formats.native import MANIFEST_FILE_NAME
from duologue.errors import BadInput
from duologue.files.storage import create_scratch_directory, list_directory_files

FORMAT_VERSION = 1
CHECKSUMS_FILE_NAME = "SHA256SUMS"
CARD_FILE_NAME = "README.md"


@contextmanager
def stage_directory(output_directory: Path | None) -> Iterator[Path]:
    """Yields a temporary directory that can be renamed to `output_directory`."""
    if output_directory:
        output_directory = output_directory.resolve()
        output_directory.parent.mkdir(parents=True, exist_ok=True)
    with create_scratch_directory(output_directory.parent if output_directory else None) as scratch_directory:
        directory = scratch_directory / "release"
        directory.mkdir()
        yield directory


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_relative_names(directory: Path) -> list[str]:
    return [path.relative_to(directory).as_posix() for path in list_directory_files(directory)]


def format_checksums(checksums: Mapping[str, str]) -> bytes:
    return "".join(f"{checksums[name]}  {name}\n" for name in sorted(checksums)).encode()


def read_checksums(directory: Path) -> dict[str, str]:
    lines = (directory / CHECKSUMS_FILE_NAME).read_text(encoding="utf-8", errors="replace").splitlines()
    return {name: checksum for checksum, _separator, name in (line.partition("  ") for line in lines) if name}


def verify_files(directory: Path, checksums: Mapping[str, str]) -> None:
    existing_names = set(list_relative_names(directory))
    for name, checksum in checksums.items():
        if name not in existing_names or hash_file(directory / name) != checksum:
            message = _("%(path)s is missing or corrupt. Download the release again.")
            raise BadInput(message % {"path": directory / name})


def read_manifest(directory: Path) -> dict[str, Any]:
    try:
        manifest = orjson.loads((directory / MANIFEST_FILE_NAME).read_bytes())
        versions = {"version": manifest["format_version"], "latest": FORMAT_VERSION}
        if versions["version"] > FORMAT_VERSION:
            message = _(
                "%(path)s has format_version=%(version)s, and the latest supported is %(latest)s. Upgrade Duologue."
            )
            raise BadInput(message % {"path": directory, **versions})
        if missing_keys := {"language", "splits", "sha256", "licence", "article_text"} - manifest.keys():
            raise KeyError(missing_keys)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{directory} is not a release folder: it has no readable manifest.json.") from error
    return manifest
