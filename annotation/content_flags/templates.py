"""Finds dialogues that share several whole turns, as those written from one template do."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

_MIN_SHARED_TURNS = 4
_MIN_BYTES = 21  # seven Chinese characters, or about five English words; a shorter turn repeats by chance
_MAX_COMPARED_COPIES = 50
_NOT_A_LETTER = re.compile(r"[\W\d_]+")


def hash_turns(texts: Iterable[str], min_bytes: int = _MIN_BYTES) -> set[int]:
    """Ignores case, punctuation and numbers. The hashes are valid only in this process."""
    normalized_texts = (_NOT_A_LETTER.sub("", text).casefold().encode(errors="replace") for text in texts)
    return {hash(text) for text in normalized_texts if len(text) >= min_bytes}


def find_templates(hashes_by_id: Mapping[int, set[int]], ids: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    """For each of `ids` that shares enough turns with another dialogue: both ids, and the number of those turns."""
    ids_by_hash: dict[int, list[int]] = defaultdict(list)
    for dialogue_id, hashes in hashes_by_id.items():
        for turn_hash in hashes:
            if len(ids_by_hash[turn_hash]) < _MAX_COMPARED_COPIES:
                ids_by_hash[turn_hash].append(dialogue_id)
    for dialogue_id in ids:
        counts = Counter(chain.from_iterable(map(ids_by_hash.__getitem__, hashes_by_id.get(dialogue_id, ()))))
        counts.pop(dialogue_id, None)
        if counts and (count := max(counts.values())) >= _MIN_SHARED_TURNS:
            yield dialogue_id, min(other_id for other_id in counts if counts[other_id] == count), count
