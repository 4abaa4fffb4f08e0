"""Assigns whole groups to splits, in the same shares for every topic."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from corpus.digests import compute_digest

_HELD_OUT_SPLITS = ("test", "dev")


@dataclass(slots=True)
class SplitGroup:
    """Dialogues that must share a split."""

    key: int
    topic: str
    size: int
    split: str = ""  # preset if an earlier release or the imported corpus assigned one
    unread_count: int = 0  # of its dialogues that dev and test may not have

    @property
    def held_out_size(self) -> int:
        return self.size - self.unread_count


def assign_splits(groups: Sequence[SplitGroup], *, seed: int, share: float) -> None:
    """Dev and test each get `share` of the dialogues."""
    new_groups = [group for group in groups if not group.split]
    new_groups.sort(key=lambda group: (group.unread_count / group.size, compute_digest(str(seed), str(group.key))))
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for group in groups:
        sizes[group.topic][group.split] += group.held_out_size if group.split in _HELD_OUT_SPLITS else group.size
    new_groups_by_topic: dict[str, list[SplitGroup]] = defaultdict(list)
    for group in new_groups:
        new_groups_by_topic[group.topic].append(group)

    # The rounding remainder of a small topic carries over to the next topic.
    deficits = dict.fromkeys(_HELD_OUT_SPLITS, 0.0)
    for topic in sorted(new_groups_by_topic, key=lambda name: (sizes[name].total(), name)):
        for split in _HELD_OUT_SPLITS:
            deficits[split] += max(share * sizes[topic].total() - sizes[topic][split], 0)
        for group in new_groups_by_topic[topic]:
            size = group.held_out_size
            group.split = next((split for split in _HELD_OUT_SPLITS if deficits[split] >= size / 2 > 0), "train")
            if group.split in deficits:
                deficits[group.split] -= size
    _fill_empty_splits(groups, new_groups)


def _fill_empty_splits(groups: Sequence[SplitGroup], new_groups: list[SplitGroup]) -> None:
    group_counts = Counter(group.split for group in groups)
    for split in ("train", *_HELD_OUT_SPLITS):
        movable_groups = [
            group for group in new_groups if group_counts[group.split] > 1 and (group.held_out_size or split == "train")
        ]
        if movable_groups and not group_counts[split]:
            smallest = min(movable_groups, key=lambda group: group.size)
            group_counts.update({smallest.split: -1, split: 1})
            smallest.split = split
