"""The local storage backend."""

import os
from pathlib import Path

from django.core.files import File
from django.core.files.storage import FileSystemStorage

PARTIAL_SUFFIX = ".partial"


class AtomicFileSystemStorage(FileSystemStorage):
    """Like S3, shows a file under its key only once it is complete and durable, and replaces any earlier one."""

    def __init__(self) -> None:
        super().__init__(allow_overwrite=True)

    def _save(self, name: str, content: File) -> str:
        partial_path = Path(self.path(name + PARTIAL_SUFFIX))
        try:
            super()._save(name + PARTIAL_SUFFIX, content)  # type: ignore[misc]
            with partial_path.open("r+b") as file:
                os.fsync(file.fileno())
            partial_path.replace(self.path(name))
        finally:
            partial_path.unlink(missing_ok=True)
        return name
