"""Runs stored articles through the filter again, after new settings or new labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.utils.translation import gettext_noop

from corpus.articles.block_list import BlockList
from corpus.articles.classifier import Classifier
from corpus.articles.filtering import (
    OUTCOME_COLUMNS,
    ArticleFilter,
    Outcome,
    Reason,
    Status,
    get_deduplication_articles,
)
from corpus.articles.parsing import Candidate
from corpus.articles.training import TrainingSample
from corpus.dialogues.withdrawal import send_articles_rejected
from corpus.models import Article, ArticleSettings, Dialogue
from duologue.accounts.locks import lock_project
from duologue.database import InArray, update_rows
from duologue.text.minhash import compute_fingerprints, hash_shingles
from duologue.tracker import Tracker

CANDIDATE_COLUMNS = ("digest", "title", "text", "label", "length", "published_on")

_BATCH_SIZE = 400
_BLOCK_LIST_BATCH_SIZE = 20
_MAX_TRANSITION_EXAMPLES = 3

_UNUSED = Q(used_slot_count=0) & ~Exists(Dialogue.objects.filter(article=OuterRef("pk")))
# Articles that the full filter may change: not decided by an admin, reported by annotators or in use.
_REFILTERABLE = Q(status__in=Article.FILTERED_STATUSES, decided=False) & ~Q(reason=Reason.REPORTED) & _UNUSED


class _Change(NamedTuple):
    article_id: int
    title: str
    before: Outcome
    after: Outcome


def refilter_articles(settings: ArticleSettings, tracker: Tracker, *, apply: bool) -> dict[str, Any]:
    """Refilters the project's articles by `settings`, which need not be saved, and returns the status transitions.

    Nothing is written unless `apply` is true.
    """
    tracker.report(gettext_noop("Training the classifier"))
    articles = Article.objects.filter(project=settings.project_id)
    result = _refilter(settings, TrainingSample(settings).train(), tracker, articles, apply=apply)
    topic_changes = _apply_topics_to_decided(settings, tracker, apply=apply)
    # Last, so that it also finds an article that got its first room meanwhile.
    changes = _find_block_list_changes(settings, tracker)
    blocked_ids = [change.article_id for change in changes if change.after.reason]
    result["out_of_use"] = _count_affected_work(blocked_ids)
    if apply:
        _write_block_list_changes(settings.project_id, changes, tracker)
    transitions: dict[tuple[str, ...], dict[str, Any]] = {}
    for change in [*topic_changes, *changes]:
        _record_transition(transitions, change)
    result["moves"] += transitions.values()
    return result


def _find_block_list_changes(settings: ArticleSettings, tracker: Tracker) -> list[_Change]:
    """Applies the block list to the articles outside _REFILTERABLE."""
    block_list = BlockList(settings.block_list)
    # Only an article that was accepted before it was blocked has a fingerprint and a note.
    is_candidate = Q(status=Status.REJECTED, reason=Reason.SENSITIVE, fingerprint__isnull=False) & ~Q(note="")
    if block_list:
        is_candidate |= Q(status=Status.ACCEPTED)
    candidates = Article.objects.filter(is_candidate, project=settings.project_id).exclude(_REFILTERABLE)
    ids = list(candidates.order_by("id").values_list("id", flat=True))
    changes = []
    for batch_index, batch in enumerate(batched(ids, _BATCH_SIZE)):
        tracker.report(gettext_noop("Filtering"), batch_index * _BATCH_SIZE, len(ids))
        for article in Article.objects.filter(id__in=batch).order_by("id"):
            terms = block_list.find_article_terms(article.title, article.text)
            if article.status == Status.ACCEPTED and not set(terms) <= set(article.note.split("\n")):
                after = Outcome(Status.REJECTED.value, Reason.SENSITIVE.value, note="\n".join(terms))
            elif article.status == Status.REJECTED and not terms:
                after = Outcome(Status.ACCEPTED.value)
            else:
                continue
            changes.append(_Change(article.pk, article.headline, Outcome(article.status, article.reason), after))
    return changes


def _count_affected_work(article_ids: Sequence[int]) -> dict[str, int]:
    counts = {"articles": len(article_ids), "dialogues": 0, "rooms": 0}
    for batch in batched(article_ids, _BATCH_SIZE):
        dialogue_count = Dialogue.objects.filter(article__in=batch).exclude(state__in=Dialogue.DROPPED_STATES).count()
        slot_count = Article.objects.filter(id__in=batch).aggregate(total=Sum("used_slot_count"))["total"]
        counts["dialogues"] += dialogue_count
        counts["rooms"] += max(slot_count - dialogue_count, 0)  # a slot without a dialogue is an unfinished room's
    return counts


def _write_block_list_changes(project_id: int, changes: Sequence[_Change], tracker: Tracker) -> None:
    for batch in batched(changes, _BLOCK_LIST_BATCH_SIZE):
        with tracker.write_transaction():
            lock_project(project_id)
            for article_id, _title, before, after in batch:
                unchanged = Article.objects.filter(pk=article_id, status=before.status, reason=before.reason)
                if unchanged.update(status=after.status, reason=after.reason, note=after.note) and after.reason:
                    send_articles_rejected([article_id])


def reclassify_held_articles(
    settings: ArticleSettings,
    classifier: Classifier | None,
    tracker: Tracker,
    *,
    max_id: int | None = None,
    apply: bool = True,
) -> dict[str, Any]:
    held = Article.objects.filter(project=settings.project_id, status=Status.HELD)
    if max_id:
        held = held.filter(id__lte=max_id)
    return _refilter(settings, classifier, tracker, held, apply=apply)


def refilter_article_ids(settings: ArticleSettings, article_ids: Sequence[int], tracker: Tracker) -> None:
    articles = Article.objects.filter(InArray("id", article_ids))
    _refilter(settings, TrainingSample(settings).train(), tracker, articles, apply=True)


def _apply_topics_to_decided(settings: ArticleSettings, tracker: Tracker, *, apply: bool) -> list[_Change]:
    """An admin decided an unused article's category. Whether that is collected or sensitive follows `settings`."""
    taxonomy = settings.build_taxonomy()
    decided = Article.objects.filter(project=settings.project_id, decided__in=[True])
    categories = {
        topic: taxonomy.resolve_category(topic) for topic in decided.values_list("topic", flat=True).distinct()
    }
    is_collected = Q(topic__in=[topic for topic, category in categories.items() if category in taxonomy.topics])
    is_sensitive = Q(topic__in=[topic for topic, category in categories.items() if category in taxonomy.sensitive])
    is_outdated = (
        (Q(status=Status.ACCEPTED) & ~is_collected)
        | (Q(reason=Reason.OFF_TOPIC) & (is_collected | is_sensitive))
        | (Q(reason=Reason.SENSITIVE, note="") & ~Q(topic="") & ~is_sensitive)  # a note means the block list
    )
    articles = decided.filter(is_outdated, _UNUSED).order_by("id")
    # A sensitive article has a fingerprint, so it would be its own duplicate.
    get_reference_articles = partial(get_deduplication_articles(settings.project_id).exclude, id__in=articles)
    article_filter = ArticleFilter(settings, None, get_reference_articles)

    def decide(ids: Sequence[int]) -> list[_Change]:
        changes = []
        for article in articles.filter(id__in=ids):
            category = taxonomy.resolve_category(article.topic)
            after = Outcome(reason=article_filter.get_category_reason(category), topic=category)
            if after.reason == Reason.SENSITIVE:
                after.fingerprint = compute_fingerprints([hash_shingles(article.text)]).tobytes()
            elif not after.reason:
                after.status = Status.ACCEPTED.value
                candidate = Candidate(*(getattr(article, column) for column in CANDIDATE_COLUMNS))
                article_filter.reject_duplicates([(candidate, after)])
            changes.append(_Change(article.pk, article.headline, Outcome(article.status, article.reason), after))
        return changes

    all_changes: list[_Change] = []
    for ids in batched(list(articles.values_list("id", flat=True)), _BATCH_SIZE):
        write = partial(_write_changes, condition=_UNUSED)
        all_changes += article_filter.commit(partial(decide, ids), write, tracker) if apply else decide(ids)
    return all_changes


def _refilter(
    settings: ArticleSettings,
    classifier: Classifier | None,
    tracker: Tracker,
    articles: QuerySet[Article],
    *,
    apply: bool,
) -> dict[str, Any]:
    ids = list(articles.filter(_REFILTERABLE).order_by("id").values_list("id", flat=True))
    next_id = ids[0] if ids else 0

    def get_reference_articles() -> QuerySet[Article]:
        pending_ids = articles.filter(_REFILTERABLE, id__gte=next_id, id__lte=ids[-1] if ids else 0).values("id")
        return get_deduplication_articles(settings.project_id).exclude(id__in=pending_ids)

    article_filter = ArticleFilter(settings, classifier, get_reference_articles)
    transitions: dict[tuple[str, ...], dict[str, Any]] = {}
    for batch_index, batch in enumerate(batched(ids, _BATCH_SIZE)):
        tracker.report(gettext_noop("Filtering"), batch_index * _BATCH_SIZE, len(ids))
        next_id = batch[0]
        decide: Callable[[], list[_Change]] = partial(_find_changes, article_filter, batch)
        changes = article_filter.commit(decide, _write_changes, tracker) if apply else decide()
        for change in changes:
            _record_transition(transitions, change)
    counts_by_new_status: Counter[str] = Counter()
    for transition in transitions.values():
        counts_by_new_status[transition["to"]["status"]] += transition["count"]
    return {
        "checked": len(ids),
        "accepted": counts_by_new_status[Status.ACCEPTED],
        "moves": sorted(transitions.values(), key=lambda transition: -transition["count"]),
    }


def _find_changes(article_filter: ArticleFilter, ids: Sequence[int]) -> list[_Change]:
    articles = Article.objects.filter(_REFILTERABLE, id__in=ids).order_by("id")
    rows = list(articles.values_list("id", *CANDIDATE_COLUMNS, *OUTCOME_COLUMNS[:-1]))
    outcome_offset = 1 + len(CANDIDATE_COLUMNS)
    candidates = [Candidate(*row[1:outcome_offset]) for row in rows]
    changes = []
    for row, candidate, after in zip(rows, candidates, article_filter.classify(candidates), strict=True):
        before = Outcome(*row[outcome_offset:])
        before.fingerprint = after.fingerprint
        if before != after:
            changes.append(_Change(row[0], candidate.title or candidate.text[:36], before, after))
    return changes


def _write_changes(changes: list[_Change], condition: Any = _REFILTERABLE) -> None:
    locked = Article.objects.filter(condition, id__in=[change.article_id for change in changes]).select_for_update()
    refilterable_ids = set(locked.values_list("id", flat=True))
    changes[:] = [change for change in changes if change.article_id in refilterable_ids]
    update_rows(Article, OUTCOME_COLUMNS, [(*change.after.to_row(), change.article_id) for change in changes])


def _record_transition(transitions: dict[tuple[str, ...], dict[str, Any]], change: _Change) -> None:
    before, after = ({"status": outcome.status, "reason": outcome.reason} for outcome in (change.before, change.after))
    if before != after:
        initial = {"from": before, "to": after, "count": 0, "examples": []}
        transition = transitions.setdefault((*before.values(), *after.values()), initial)
        transition["count"] += 1
        if len(transition["examples"]) < _MAX_TRANSITION_EXAMPLES:
            transition["examples"].append({"id": change.article_id, "title": change.title})
