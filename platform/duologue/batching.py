from collections.abc import Callable, Iterable, Iterator


def batch_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], *, max_count: int, max_size: int
) -> Iterator[list[T]]:
    """Like `itertools.batched`, but a batch also ends once its items' sizes add up to `max_size`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if len(batch) >= max_count or size >= max_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
