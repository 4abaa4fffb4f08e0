"""Agreement between raters, corrected for chance."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def compute_krippendorff_alpha(
    grades: Sequence[tuple[Hashable, Hashable, Hashable]], *, is_nominal: bool = False
) -> float | None:
    """Each of `grades` is a rater, an item and a grade. It needs items rated twice, and grades that differ."""
    from nltk.metrics import AnnotationTask, binary_distance, interval_distance

    rating_counts = Counter(item for _rater, item, _grade in grades)
    paired_grades = [(rater, item, grade) for rater, item, grade in grades if rating_counts[item] > 1]
    if len({grade for _rater, _item, grade in paired_grades}) < 2:
        return None
    return float(AnnotationTask(paired_grades, binary_distance if is_nominal else interval_distance).alpha())


def compute_fleiss_kappa(observed_agreement: float, category_counts: Iterable[int]) -> float | None:
    """`category_counts` are pooled over all raters, who need not be the same for each item."""
    counts = list(category_counts)
    chance = sum(count**2 for count in counts) / sum(counts) ** 2 if any(counts) else 1
    return (observed_agreement - chance) / (1 - chance) if chance < 1 else None
