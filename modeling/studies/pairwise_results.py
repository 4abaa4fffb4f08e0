"""The results of a closed pairwise study: those of people, and apart from them those of each model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import comb
from statistics import fmean
from typing import Any, NamedTuple

from duologue.agreement import compute_krippendorff_alpha
from modeling.engine.statistics import SIGNIFICANCE_LEVEL
from modeling.models import Entry, ModelRater, Study
from modeling.models.studies import FIRST, SECOND, TIE
from modeling.runs.replies import get_dialogue_name
from modeling.studies.pairwise_statistics import Outcome, summarize_outcomes
from modeling.studies.rating import get_attention_failures, get_graded_ratings

type Grades = Mapping[int, list[int]]  # by item id


class _ItemInfo(NamedTuple):
    question: int
    first: int  # the index of a source
    second: int
    cluster: object
    length_difference: int  # of the first side less the second


def _load_items(study: Study, source_ids: list[int]) -> dict[int, _ItemInfo]:
    entries = Entry.objects.filter(source__study=study, side__isnull=False).values_list(
        "item", "side", "source", "origin"
    )
    sides = {(item_id, side): (source_ids.index(source_id), origin) for item_id, side, source_id, origin in entries}
    items = {}
    for item in study.items.filter(expected_grade=None):
        (first, origin), (second, _origin) = sides[item.pk, FIRST], sides[item.pk, SECOND]
        # Replies within one dialogue are not independent.
        cluster = get_dialogue_name(origin) if study.kind == Study.Kind.REPLY_PAIRS else item.pk
        lengths = [sum(len(row["text"]) for row in rows or ()) for rows in (item.utterances, item.second_utterances)]
        items[item.pk] = _ItemInfo(item.question or 0, first, second, cluster, lengths[0] - lengths[1])
    return items


def _compute_first_score(grades: Iterable[int]) -> float:
    return fmean((SECOND - grade) / 2 for grade in grades)


def _compute_percent(values: Iterable[bool]) -> float | None:
    counts = Counter(values)
    return 100 * counts[True] / counts.total() if counts else None


def _summarize_grades(study: Study, items: dict[int, _ItemInfo], grades: Grades, source_count: int) -> dict[str, Any]:
    questions = study.questions or []
    outcomes = defaultdict(list)
    for item_id, item in items.items():
        if item_id in grades:
            outcomes[item.question].append(
                Outcome(item.first, item.second, _compute_first_score(grades[item_id]), item.cluster)
            )
    return {
        "questions": [
            {"question": text, **summarize_outcomes(outcomes[index], source_count, len(questions))}
            for index, text in enumerate(questions)
        ],
        "prefers_longer": _compute_percent(
            (grade == FIRST) == (items[item_id].length_difference > 0)
            for item_id, item_grades in grades.items()
            for grade in item_grades
            if grade != TIE and items[item_id].length_difference
        ),
    }


def _summarize_model(
    rater: ModelRater, items: dict[int, _ItemInfo], human_grades: Grades, source_count: int
) -> dict[str, Any]:
    """An item counts if the model gave a choice in both orders. Choices that contradict each other make a tie."""
    rows = list(rater.ratings.values_list("item", "is_swapped", "grade", "token_count"))
    both_orders = defaultdict(list)
    for item_id, is_swapped, grade, _token_count in rows:
        if grade and item_id in items:
            both_orders[item_id].append(FIRST + SECOND - grade if is_swapped else grade)
    grades = {item_id: pair for item_id, pair in both_orders.items() if len(pair) == 2}
    verdicts = {item_id: TIE + (sum(pair) > 2 * TIE) - (sum(pair) < 2 * TIE) for item_id, pair in grades.items()}
    return {
        "label": "model-labelled",
        "name": rater.name,
        "state": rater.job.state,
        "items": len(grades),
        "unreadable_answers": sum(not row[2] for row in rows),
        "tokens": sum(row[3] for row in rows),
        "prefers_first": _compute_percent(row[2] == FIRST for row in rows if row[2] in (FIRST, SECOND)),
        "consistent_across_orders": _compute_percent(first == second for first, second in grades.values()),
        "agreement_with_people": _compute_percent(
            verdict == grade for item_id, verdict in verdicts.items() for grade in human_grades.get(item_id, ())
        ),
        **_summarize_grades(rater.study, items, grades, source_count),
    }


def compute_pairwise_results(study: Study) -> dict[str, Any]:
    sources = list(study.sources.select_related("run").order_by("id"))
    items = _load_items(study, [source.pk for source in sources])
    failed_ids = get_attention_failures(study)
    graded = get_graded_ratings(study).filter(item__expected_grade=None).exclude(rater__in=failed_ids)
    ratings: Any = list(graded.values_list("rater", "item", "grade"))
    grades = defaultdict(list)
    for _rater_id, item_id, grade in ratings:
        grades[item_id].append(grade)
    return {
        "sources": [{"name": source.label, "run": source.run_id} for source in sources],
        "ratings": len(ratings),
        "failed_rater_count": len(failed_ids),
        "alpha": compute_krippendorff_alpha(ratings),
        "prefers_first": _compute_percent(row[2] == FIRST for row in ratings if row[2] != TIE),
        **_summarize_grades(study, items, grades, len(sources)),
        "model_raters": [
            _summarize_model(rater, items, grades, len(sources))
            for rater in study.model_raters.select_related("job").order_by("id")
        ],
    }


def can_be_significant(study: Study) -> bool:
    """False if its replies come from so few dialogues that even a win in each would not be."""
    origins = Entry.objects.filter(source__study=study).values_list("origin", flat=True).distinct()
    cluster_count = (
        len(set(map(get_dialogue_name, origins))) if study.kind == Study.Kind.REPLY_PAIRS else study.items.count()
    )
    return 2 * 0.5**cluster_count * comb(study.sources.count(), 2) * len(study.questions or ()) < SIGNIFICANCE_LEVEL
