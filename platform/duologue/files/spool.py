import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO


class Spool[T]:
    """Batches buffered on disk, so that the whole input is validated before any of it is saved."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._batch_sizes: list[int] = []
        self.count = 0
        self.consumed_count = 0  # of the items whose batches `map_ahead` has yielded before the current one

    def add(self, batch: Sequence[T]) -> None:
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self._batch_sizes.append(len(batch))
        self.count += len(batch)

    def map_ahead[R](self, function: Callable[[Sequence[T]], R]) -> Iterator[R]:
        """Yield `function(batch)` for each batch. A thread prepares the next while the caller writes the current."""
        self._file.seek(0)
        with ThreadPoolExecutor(1) as executor:
            futures = (executor.submit(lambda: function(pickle.load(self._file))) for _size in self._batch_sizes)
            future = next(futures, None)
            for size in self._batch_sizes:
                assert future
                result = future.result()
                future = next(futures, None)
                yield result
                self.consumed_count += size


@contextmanager
def open_spool() -> Iterator[Spool]:
    with TemporaryFile() as file:
        yield Spool(file)
