from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from corpus.models import Release
from duologue.files import storage
from modeling.engine.data import RELEASE_FILE_NAMES


@contextmanager
def extract_releases(release_ids: Iterable[int]) -> Iterator[dict[int, Path]]:
    """Yields a temporary directory for each, with the files that the engine reads."""
    with ExitStack() as stack:
        yield {
            release_id: stack.enter_context(storage.extract_stored_directory(key, RELEASE_FILE_NAMES))
            for release_id, key in Release.objects.filter(pk__in=list(release_ids)).values_list("pk", "key")
        }
