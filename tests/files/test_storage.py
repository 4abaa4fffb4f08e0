import io
import tempfile

import pytest
from django.core.files.storage import default_storage

from duologue.errors import BadInput
from duologue.files.storage import create_scratch_directory, store_file


def test_a_stale_temporary_directory_is_deleted_and_a_locked_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stale_directory = tmp_path / ".duologue-scratch-killed/files"
    stale_directory.mkdir(parents=True)
    (stale_directory.parent / "lock").touch()
    with create_scratch_directory() as active_directory, create_scratch_directory():
        assert active_directory.exists() and not stale_directory.parent.exists()
    assert not list(tmp_path.iterdir())


def test_a_failed_write_deletes_the_partial_file_and_reports_the_cause():
    class FailingStream(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(28, "No space left on device")
            return super().read(size)

    with pytest.raises(BadInput, match="No space left"):
        store_file("failing", FailingStream(bytes(200_000)))
    assert default_storage.listdir("failing") == ([], [])
