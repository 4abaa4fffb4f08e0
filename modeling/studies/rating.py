"""Assigns items to raters and records their grades."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from duologue.accounts.access import Access, get_project_members
from duologue.accounts.models import User
from duologue.errors import BadInput
from modeling.models import Item, Rating, Study
from modeling.studies.creating import check_raters
from modeling.studies.items import get_usable_items

RESERVATION_TIMEOUT = timedelta(minutes=10)
MAX_FAILED_CHECK_SHARE = 0.2


def get_assigned_studies(access: Access) -> QuerySet[Study]:
    return Study.objects.filter(project=access.project, raters=access.user)


def get_graded_ratings(study: Study) -> QuerySet[Rating]:
    return Rating.objects.filter(item__study=study, grade__isnull=False)


def get_attention_failures(study: Study) -> set[int]:
    """The ids of the raters whose ratings do not count, and who get no more items."""
    if not study.is_pairwise:
        return set()
    checks = study.items.filter(expected_grade__isnull=False)
    failures = get_graded_ratings(study).filter(item__in=checks).exclude(grade=F("item__expected_grade"))
    limit = MAX_FAILED_CHECK_SHARE * checks.count()
    return {rater_id for rater_id, count in Counter(failures.values_list("rater", flat=True)).items() if count > limit}


def _get_counted_ratings(study: Study) -> QuerySet[Rating]:
    return get_graded_ratings(study).exclude(rater__in=get_attention_failures(study))


def _get_required_items(study: Study) -> QuerySet[Item]:
    return get_usable_items(study).filter(expected_grade=None)


def get_study_progress(study: Study) -> dict[str, int]:
    items = _get_required_items(study)
    ratings = _get_counted_ratings(study).filter(item__in=items)
    rating_counts = ratings.values("item").annotate(count=Count("*")).values_list("count", flat=True)
    required_count = study.raters_per_item
    return {"done": sum(min(count, required_count) for count in rating_counts), "total": required_count * items.count()}


def _get_incomplete_items(study: Study, rating_filter: Q) -> QuerySet[Item]:
    """Returns the items with fewer than `raters_per_item` ratings that match `rating_filter`, and attention checks."""
    if failed_ids := get_attention_failures(study):
        rating_filter &= Q(ratings__rater__in=User.objects.exclude(pk__in=failed_ids))
    items = get_usable_items(study).alias(count=Count("ratings", filter=rating_filter))
    return items.filter(Q(count__lt=study.raters_per_item) | Q(expected_grade__isnull=False))


def get_available_items(study: Study, rater: User) -> QuerySet[Item]:
    """Returns the items that `rater` may still rate. Other raters' unexpired reservations count as ratings."""
    if rater.pk in get_attention_failures(study):
        return Item.objects.none()
    is_recent = Q(ratings__changed_at__gt=timezone.now() - RESERVATION_TIMEOUT)
    is_by_other_rater = Q(ratings__rater__in=study.raters.exclude(pk=rater.pk))
    items = _get_incomplete_items(study, Q(ratings__grade__isnull=False) | (is_recent & is_by_other_rater))
    return items.exclude(authors=rater).exclude(pk__in=get_graded_ratings(study).filter(rater=rater).values("item"))


def get_raters_without_access(study: Study) -> QuerySet[User]:
    return study.raters.exclude(pk__in=get_project_members(study.project)).order_by("username")


def count_blocked_items(study: Study) -> int:
    """Counts the items that cannot reach `raters_per_item` ratings with the raters who have access."""
    rater_ids = set(study.raters.exclude(pk__in=get_raters_without_access(study)).values_list("pk", flat=True))
    rater_ids -= get_attention_failures(study)
    items = _get_required_items(study)
    ratings = list(_get_counted_ratings(study).filter(item__in=items).values_list("item", "rater"))
    ineligible_ids_by_item = defaultdict(set)
    for item_id, user_id in [*ratings, *items.values_list("pk", "authors")]:
        ineligible_ids_by_item[item_id].add(user_id)
    rating_counts = Counter(item_id for item_id, _rater_id in ratings)
    return sum(
        rating_counts[item_id] + len(rater_ids - ineligible_ids) < study.raters_per_item
        for item_id, ineligible_ids in ineligible_ids_by_item.items()
    )


@contextmanager
def _lock_study(study: Study) -> Iterator[None]:
    with transaction.atomic():
        study.closed_at = Study.objects.select_for_update(no_key=True).get(pk=study.pk).closed_at
        yield


def reserve_next_item(study: Study, rater: User) -> Item | None:
    """Reserves an item for `rater`: the already reserved one if it is still available, else the first available."""
    with _lock_study(study):
        items = get_available_items(study, rater).order_by("id") if study.closed_at is None else Item.objects.none()
        reservations = Rating.objects.filter(item__study=study, rater=rater, grade=None)
        item = items.filter(pk__in=reservations.values("item")).first() or items.first()
        reservations.delete()
        if item:
            item.ratings.create(rater=rater)
        return item


def record_rating(*, study: Study, rater: User, item: Item, grade: int) -> None:
    """Creates or updates a grade, and closes the study once every item has `raters_per_item` grades."""
    with _lock_study(study):
        if study.closed_at:
            raise BadInput(_("This study is closed."))
        if item.authors.filter(pk=rater.pk).exists():
            raise BadInput(_("Nobody rates their own dialogue."))
        graded = _get_counted_ratings(study).filter(item=item)
        if not (item.expected_grade or graded.filter(rater=rater).exists()) and graded.count() >= study.raters_per_item:
            raise BadInput(_("Someone else has rated that item in the meantime, so your grade was not needed."))
        item.ratings.update_or_create(rater=rater, defaults={"grade": grade})
        if not _get_incomplete_items(study, Q(ratings__grade__isnull=False)).filter(expected_grade=None).exists():
            close_study(study)


def close_study(study: Study) -> None:
    Study.objects.filter(pk=study.pk, closed_at=None).update(closed_at=timezone.now())
    study.refresh_from_db(fields=["closed_at"])


def set_raters(study: Study, raters: Sequence[User]) -> None:
    check_raters(study.project, raters, study.raters_per_item)
    study.raters.set(raters)
