"""The results of closed studies. In an open study, the change after each grade would reveal the item's source."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import scipy
from django.db.models import Avg
from django.utils.translation import gettext as _

from corpus.models import Release
from corpus.reports.tables import Table
from duologue.agreement import compute_krippendorff_alpha
from duologue.errors import BadInput
from modeling.models import Entry, ModelRating, Run, Source, Study
from modeling.models.studies import FIRST, SECOND, TIE
from modeling.studies.items import get_usable_items
from modeling.studies.pairwise_results import compute_pairwise_results
from modeling.studies.rating import get_attention_failures, get_graded_ratings

type Grades = list[tuple[int, int, int]]  # rater, item, grade


def _check_closed(study: Study) -> None:
    if study.closed_at is None:
        raise BadInput(_("Results are shown once the study is closed."))


def _estimate_mean_grade(item_grades: Sequence[Sequence[int]]) -> dict[str, float | None]:
    """Returns the mean of the item means, with its 95 percent t interval clipped to the scale of 1 to 3."""
    means = list(map(fmean, item_grades))
    if len(means) < 2:
        return {"mean": means[0] if means else None, "low": None, "high": None}
    if len(set(means)) > 1:
        low, high = scipy.stats.ttest_1samp(means, 0).confidence_interval(0.95)
    else:
        low = high = means[0]
    return {"mean": fmean(means), "low": max(float(low), 1.0), "high": min(float(high), 3.0)}


def compute_study_results(study: Study) -> dict[str, Any]:
    _check_closed(study)
    if study.is_pairwise:
        return compute_pairwise_results(study)
    ratings: Any = list(get_graded_ratings(study).values_list("rater", "item", "grade"))
    grades_by_item: dict[int, list[int]] = defaultdict(list)
    for _rater_id, item_id, grade in ratings:
        grades_by_item[item_id].append(grade)
    item_grades_by_source: dict[int, list[list[int]]] = defaultdict(list)
    for source_id, item_id in Entry.objects.filter(source__study=study).values_list("source", "item"):
        if item_id in grades_by_item:
            item_grades_by_source[source_id].append(grades_by_item[item_id])

    def summarize_source(source: Source) -> dict[str, Any]:
        item_grades = item_grades_by_source[source.pk]
        return {
            "name": source.label,
            "run": source.run_id,
            "items": len(item_grades),
            **_estimate_mean_grade(item_grades),
            "grades": {str(grade): sum(grades.count(grade) for grades in item_grades) for grade in study.grades},
        }

    sources = [summarize_source(source) for source in study.sources.select_related("run").order_by("id")]
    return {"sources": sources, "ratings": len(ratings), "alpha": compute_krippendorff_alpha(ratings)}


def build_results_table(study: Study, results: dict[str, Any]) -> Table:
    header = [
        _("Source"),
        _("Mean (1-3)"),
        _("95 percent interval"),
        *map(str, study.grades.values()),
        _("Items rated"),
    ]
    rows = [
        [
            source["name"],
            source["mean"],
            source["low"] and f"{source['low']:.2f}–{source['high']:.2f}",
            *source["grades"].values(),
            source["items"],
        ]
        for source in results["sources"]
    ]
    alpha = _("not available") if results["alpha"] is None else f"{results['alpha']:.2f}"
    note = _("Agreement between raters (Krippendorff's alpha, interval): %(alpha)s") % {"alpha": alpha}
    return Table("results", study.get_kind_display(), header, rows, [note])


def _iter_pairwise_rows(study: Study) -> Iterator[Sequence[Any]]:
    """`first` and `second` are the sources in the order that the rater saw. An attention check has neither."""
    yield "item", "question", "first", "second", "first_id", "second_id", "choice", "rater", "labelled_by", "is_used"
    labels = {source.pk: source.label for source in study.sources.select_related("run")}
    entries = Entry.objects.filter(source__study=study).values_list("item", "side", "source", "origin")
    sides = {(item_id, side): (labels[source_id], origin) for item_id, side, source_id, origin in entries}
    questions = {
        item_id: (study.questions or [])[index or 0] for item_id, index in study.items.values_list("id", "question")
    }
    failed_ids = get_attention_failures(study)

    def describe_rating(item_id: int, grade: int | None, is_swapped: bool = False) -> tuple[Any, ...]:
        order = (SECOND, FIRST) if is_swapped else (FIRST, SECOND)
        names, origins = zip(*(sides.get((item_id, side), ("", "")) for side in order), strict=True)
        return (
            item_id,
            questions[item_id],
            *names,
            *origins,
            {FIRST: "first", TIE: "tie", SECOND: "second"}.get(grade or 0, ""),
        )

    ratings = get_graded_ratings(study).order_by("item", "id")
    for item_id, grade, rater_id, username in ratings.values_list("item", "grade", "rater", "rater__username"):
        yield (
            *describe_rating(item_id, grade),
            username,
            "human",
            rater_id not in failed_ids and (item_id, FIRST) in sides,
        )
    model_ratings = ModelRating.objects.filter(rater__study=study).order_by("rater", "item", "is_swapped")
    for item_id, grade, is_swapped, name in model_ratings.values_list("item", "grade", "is_swapped", "rater__name"):
        yield *describe_rating(item_id, grade, is_swapped), name, "model-labelled", bool(grade)


def iter_rating_rows(study: Study) -> Iterator[Sequence[Any]]:
    """A row for each rating and each source of its item."""
    _check_closed(study)
    if study.is_pairwise:
        yield from _iter_pairwise_rows(study)
        return
    yield "source", "id", "item", "rater", "grade", "rated_at", "text"
    labels = {source.pk: source.label for source in study.sources.select_related("run")}
    columns = ("item__entries__source", "item__entries__origin", "item", "rater__username", "grade", "changed_at")
    utterances_by_item = dict(get_usable_items(study).values_list("id", "utterances"))
    ratings = get_graded_ratings(study).order_by(*columns[:4]).values_list(*columns)
    for source_id, origin, item_id, username, grade, rated_at in ratings:
        utterances = utterances_by_item.get(item_id, [])  # an excluded dialogue's grades are exported without its text
        rated_utterances = utterances[-1:] if study.kind == Study.Kind.REPLIES else utterances
        text = "\n".join(utterance["text"] for utterance in rated_utterances)
        yield labels[source_id], origin, item_id, username, grade, rated_at.isoformat(), text


def compute_manual_scores(release: Release, rows: Sequence[Sequence[Run]]) -> list[float | None]:
    """For each row of runs, their mean grade in the latest closed study that rated any of them."""
    sources = Source.objects.filter(
        run__release=release, study__closed_at__isnull=False, study__kind=Study.Kind.REPLIES
    )
    entries = Entry.objects.filter(source__in=sources, item__ratings__grade__isnull=False)
    means_by_run = defaultdict(list)
    means = entries.values("id").annotate(mean=Avg("item__ratings__grade"))
    for run_id, study_id, mean in means.values_list("source__run", "source__study", "mean"):
        means_by_run[run_id].append((study_id, mean))

    def compute_latest_mean(runs: Sequence[Run]) -> float | None:
        item_means = [(study_id, mean) for run in runs for study_id, mean in means_by_run[run.pk]]
        if not item_means:
            return None
        latest_study_id = max(study_id for study_id, _mean in item_means)
        return fmean(mean for study_id, mean in item_means if study_id == latest_study_id)

    return list(map(compute_latest_mean, rows))
