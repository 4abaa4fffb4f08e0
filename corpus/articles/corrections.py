"""Finds the stored articles that a file repeats, and applies its new labels, dates, links and provenance to them."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import orjson

from corpus.articles.filtering import OUTCOME_COLUMNS
from corpus.articles.parsing import Candidate
from corpus.dialogues.topics import sync_dialogue_topics
from corpus.dialogues.withdrawal import send_articles_rejected
from corpus.models import Article, ArticleSettings, Correction
from corpus.topics import normalize_label
from duologue.accounts.locks import lock_project

PROVENANCE_FIELDS = ("external_id", "licence", "metadata")


class StoredArticle(NamedTuple):
    id: int
    digest: int
    text_digest: int | None
    label: str
    published_on: date | None
    url: str
    external_id: str | None
    licence: str | None
    metadata: dict[str, Any] | None
    document_id: str | None


def find_stored_articles(
    project_id: int, batch: Sequence[Candidate], max_corrected_id: int
) -> dict[int, StoredArticle]:
    """Maps a candidate's digest to its row. Up to `max_corrected_id`, a row with another label matches too."""
    articles = Article.objects.filter(project=project_id).values_list(*StoredArticle._fields)
    stored = {row[1]: StoredArticle(*row) for row in articles.filter(digest__in=[item.digest for item in batch])}
    labelled = {
        item.text_digest: item for item in batch if item.digest not in stored and item.label and not item.is_repeat
    }
    if max_corrected_id and labelled:
        rows = Article.objects.filter(text_digest__in=labelled).values_list("project", "status", *StoredArticle._fields)
        for row_project_id, status, *values in sorted(rows, key=lambda row: row[2]):
            row = StoredArticle(*values)
            candidate = labelled[row.text_digest or 0]
            is_reprint = candidate.url and row.url and candidate.url != row.url
            is_filtered = row_project_id == project_id and status in Article.FILTERED_STATUSES
            if is_filtered and row.id <= max_corrected_id and not is_reprint:
                stored.setdefault(candidate.digest, row)
    return stored


def get_corrections(candidate: Candidate, row: StoredArticle) -> dict[str, Any]:
    """A blank cell erases nothing."""
    corrections: dict[str, Any] = {}
    if candidate.label and normalize_label(candidate.label) != normalize_label(row.label):
        corrections["label"] = candidate.label
    if candidate.published_on and candidate.published_on != row.published_on:
        corrections["published_on"] = candidate.published_on
    if candidate.url and not row.url:
        corrections["url"] = candidate.url
    for name in ("external_id", "licence"):
        if getattr(candidate, name) not in (None, getattr(row, name)):
            corrections[name] = getattr(candidate, name)
    if candidate.metadata and (metadata := (row.metadata or {}) | orjson.loads(candidate.metadata)) != row.metadata:
        corrections["metadata"] = metadata
    return {} if candidate.is_repeat else corrections


def apply_corrections(
    settings: ArticleSettings, corrections_by_id: dict[int, dict[str, Any]]
) -> dict[int, dict[str, Any]]:
    """Returns the previous values. Runs in a transaction; the caller then refilters the articles that are unused."""
    lock_project(settings.project_id)
    taxonomy = settings.build_taxonomy()
    previous_values_by_id = {}
    for article_id, corrections in corrections_by_id.items():
        article = Article.objects.filter(pk=article_id)
        category = taxonomy.get_label_category(corrections.get("label", ""))
        outcome: dict[str, Any] = {}
        if category and article.filter(status=Article.Status.ACCEPTED, decided=False, used_slot_count__gt=0).exists():
            if category in settings.topics:
                outcome = {"topic": category}
            elif category in taxonomy.sensitive:
                outcome = {"status": Article.Status.REJECTED, "reason": Article.Reason.SENSITIVE, "topic": category}
        if previous_values := article.values(*corrections, *outcome).first():
            previous_values_by_id[article_id] = previous_values
            _update_article(article_id, corrections | outcome)
    return previous_values_by_id


def _update_article(article_id: int, values: dict[str, Any]) -> None:
    Article.objects.filter(pk=article_id).update(**values)
    if values.get("status") == Article.Status.REJECTED:
        send_articles_rejected([article_id])
    elif "topic" in values:
        sync_dialogue_topics([article_id])


def revert_correction(correction: Correction) -> None:
    """A later import's value stays, and so does an admin's decision. The caller holds the project's lock."""
    values = correction.previous_values
    for later in Correction.objects.filter(article=correction.article_id, id__gt=correction.pk).order_by("id"):
        # Undoing that import then restores the original value, and not this import's.
        later.previous_values |= {name: values.pop(name) for name in later.previous_values.keys() & values.keys()}
        later.save(update_fields=["previous_values"])
    if Article.objects.filter(pk=correction.article_id, decided=True).exists():
        values = {name: value for name, value in values.items() if name not in OUTCOME_COLUMNS}
    _update_article(correction.article_id, values)
    correction.delete()
