"""Writes the validated rows of an imported corpus, in one short transaction per batch."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, islice
from typing import NamedTuple

import orjson
from django.db.models import F

from corpus.dialogues.citation_labels import insert_source_labels
from corpus.dialogues.collection_details import CollectionDetails, store_details
from corpus.dialogues.topics import sync_dialogue_topics
from corpus.formats.base import CorpusArticle, Format
from corpus.import_records import ImportRecorder
from corpus.models import Article, ArticleSettings, Dialogue, ImportedCorpus, Revision, Sketch, Split, SplitAssignment
from corpus.topics import MAX_OWN_TOPICS, OwnTopics
from duologue.accounts.audit import save_settings
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project
from duologue.database import InArray, get_database_timestamp, insert_rows
from duologue.text.units import count_visible_characters
from duologue.tracker import Tracker

IMPORT_BATCH_SIZE = 1000

_ARTICLE_COLUMNS = ("project_id", "corpus_id", "digest", "status", "reason", "label", "guess", "source_id")
_CONTENT_COLUMNS = ("topic", "url", "title", "text")
_DIALOGUE_COLUMNS = (
    "project_id", "corpus_id", "state", "origin", "created_at", "article_id", "topic", "name", "digest",
    "utterance_count", "official_split",
)  # fmt: skip
_REVISION_COLUMNS = ("dialogue_id", "number", "created_at", "scenario", "transcript", "metadata")


class DialogueRow(NamedTuple):
    digest: int
    name: str
    article_digest: int
    utterance_count: int
    scenario: str
    transcript: str
    split: str
    citation_labels: str
    metadata: str | None
    text: str  # of all utterances, for the fingerprint
    details: CollectionDetails | None
    fingerprint: bytes = b""


def strip_nul(text: str) -> str:
    return text.replace("\0", "")  # PostgreSQL's text cannot hold NUL


class CorpusWriter:
    """Each batch is checked and stored under the project's lock, so that concurrent imports see each other's rows."""

    def __init__(
        self,
        project: Project,
        corpus_format: Format,
        articles: dict[int, CorpusArticle],
        recorder: ImportRecorder,
        tracker: Tracker,
    ) -> None:
        self._project = project
        self._format = corpus_format
        self._articles = articles
        self._recorder = recorder
        self._tracker = tracker
        self._new_article_digests: set[int] = set()
        self._unstored_digests: set[int] = set()  # of a dry run's dialogues
        self.unstored_counts: Counter[int] = Counter()  # of a dry run's dialogues, by article digest
        self.counts = dict.fromkeys(["dialogues", "utterances", "articles", "duplicates", "article_texts_added"], 0)

    @contextmanager
    def lock(self) -> Iterator[None]:
        if self._recorder.dry_run:
            yield
            return
        with self._tracker.write_transaction():
            lock_project(self._project.pk)
            yield

    def write(self, batch: Sequence[DialogueRow]) -> None:
        """The caller holds `lock`."""
        stored = self._project.dialogues.filter(InArray("digest", [row.digest for row in batch]))
        stored_ids = dict(stored.values_list("digest", "id"))
        new_rows: dict[int | None, DialogueRow] = {}
        for row in batch:
            if row.digest not in stored_ids and row.digest not in self._unstored_digests:
                new_rows.setdefault(row.digest, row)
        rows = list(new_rows.values())
        article_digests = dict.fromkeys(row.article_digest for row in rows)
        articles = self._project.articles.filter(InArray("digest", list(article_digests)))
        stored_digests = set(articles.values_list("digest", flat=True))
        new_digests = [digest for digest in article_digests if digest not in stored_digests]
        self._new_article_digests.update(new_digests)
        self.counts["articles"] = len(self._new_article_digests)
        self.counts["dialogues"] += len(rows)
        self.counts["duplicates"] += len(batch) - len(rows)
        self.counts["utterances"] += sum(row.utterance_count for row in rows)
        if self._recorder.dry_run:
            self._unstored_digests.update(row.digest for row in rows)
            self.unstored_counts.update(row.article_digest for row in rows)
            return
        for split in Split.values if stored_ids else ():
            digests = [row.digest for row in batch if row.split == split]
            stored.filter(digest__in=digests, official_split="").update(official_split=split)
        self._recorder.add_ids(repeated_dialogues=stored_ids.values())
        repeated_labels = {stored_ids[row.digest]: row.citation_labels for row in batch if row.digest in stored_ids}
        insert_source_labels(self._project.pk, repeated_labels.items())
        for row in batch:  # a file that is imported again may keep more keys
            if row.metadata and row.digest in stored_ids:
                Revision.objects.filter(dialogue=stored_ids[row.digest], number=1).update(
                    metadata=orjson.loads(row.metadata)
                )
        if rows:
            fields = {"format": self._format.name, "source": self._format.source, "licence": self._format.licence}
            corpora = self._project.imported_corpora
            corpus = corpora.filter(**fields).first() or corpora.create(**fields)
            article_ids = self._insert_articles(corpus, new_digests)
            stored_articles = {row[0]: row[1:] for row in articles.values_list("digest", "id", "topic")}
            dialogue_ids = self._insert_dialogues(corpus, self._make_names_unique(rows), stored_articles)
            self._recorder.add_ids(created_articles=article_ids, created_dialogues=dialogue_ids)

    def _make_names_unique(self, rows: Sequence[DialogueRow]) -> list[DialogueRow]:
        names = [row.name for row in rows]
        used_names = set(self._project.dialogues.filter(name__in=names).values_list("name", flat=True))
        unique_rows = []
        for row in rows:
            name = row.name
            while name in used_names or (name != row.name and self._project.dialogues.filter(name=name).exists()):
                name = f"{name}-{row.digest:016x}"
            used_names.add(name)
            unique_rows.append(row if name == row.name else row._replace(name=name))
        return unique_rows

    def _insert_dialogues(
        self, corpus: ImportedCorpus, rows: Sequence[DialogueRow], articles: dict[int, tuple[int, str]]
    ) -> list[int]:
        project_id = self._project.pk
        now = get_database_timestamp()
        constants = (project_id, corpus.pk, Dialogue.State.ACCEPTED.value, Dialogue.Origin.CORPUS.value, now)
        values = [
            (*constants, *articles[row.article_digest], row.name, row.digest, row.utterance_count, row.split)
            for row in rows
        ]
        id_by_digest = dict(insert_rows(Dialogue, _DIALOGUE_COLUMNS, values, returning="digest, id"))
        dialogue_ids = [id_by_digest[row.digest] for row in rows]
        revisions = [(id_by_digest[row.digest], 1, now, row.scenario, row.transcript, row.metadata) for row in rows]
        revision_ids = dict(insert_rows(Revision, _REVISION_COLUMNS, revisions, returning="dialogue_id, id"))
        sketches = [
            (revision_ids[dialogue_id], project_id, dialogue_id, row.fingerprint)
            for dialogue_id, row in zip(dialogue_ids, rows, strict=True)
        ]
        insert_rows(Sketch, ("revision_id", "project_id", "dialogue_id", "fingerprint"), sketches)
        store_details(project_id, {id_by_digest[row.digest]: row.details for row in rows if row.details})
        insert_source_labels(project_id, ((id_by_digest[row.digest], row.citation_labels) for row in rows))
        return dialogue_ids

    def _insert_articles(self, corpus: ImportedCorpus, digests: list[int]) -> list[int]:
        articles = {digest: self._articles[digest] for digest in digests}
        rows = [
            (self._project.pk, corpus.pk, digest, "imported", "", "", "", strip_nul(article.source_id),
             *_get_content_fields(article).values(), count_visible_characters(article.text),
             strip_nul(article.external_id) or None, strip_nul(article.licence) or None, article.metadata,
             strip_nul(article.document_id) or None)
            for digest, article in articles.items()
        ]  # fmt: skip
        columns = (*_ARTICLE_COLUMNS, *_CONTENT_COLUMNS, "length", "external_id", "licence", "metadata", "document_id")
        inserted = insert_rows(Article, columns, rows, returning="id, digest")
        _assign_splits((article_id, articles[digest]) for article_id, digest in inserted)
        return [article_id for article_id, _digest in inserted]

    def backfill_existing_articles(self) -> None:
        """Fills the empty text, title, topic, URL and split of articles that an earlier import stored."""
        earlier_digests = [digest for digest in self._articles if digest not in self._new_article_digests]
        for digests in batched(earlier_digests, IMPORT_BATCH_SIZE):
            with self.lock():
                existing_articles = list(self._project.articles.filter(digest__in=digests))
                for article in existing_articles:
                    self._backfill_article(article)
                if not self._recorder.dry_run:
                    _assign_splits((article.pk, self._articles[article.digest]) for article in existing_articles)
                    self._recorder.add_ids(repeated_articles=[article.pk for article in existing_articles])

    def add_own_topics(self, own_topics: OwnTopics) -> None:
        """Stores a release's topic labels, for pages and reports. The project's own labels take precedence."""
        if own_topics and not self._recorder.dry_run:
            with self.lock():
                settings = ArticleSettings.get_for_project(self._project)
                merged = {**settings.own_topics, **own_topics} | settings.own_topics
                settings.own_topics = dict(islice(merged.items(), MAX_OWN_TOPICS))
                save_settings(settings, ["own_topics"], None)

    def _backfill_article(self, article: Article) -> None:
        imported_fields = _get_content_fields(self._articles[article.digest])
        missing_fields = {
            name: value for name, value in imported_fields.items() if value and not getattr(article, name)
        }
        self.counts["article_texts_added"] += "text" in missing_fields
        if missing_fields and not self._recorder.dry_run:
            length = count_visible_characters(missing_fields.get("text", article.text))
            Article.objects.filter(pk=article.pk).update(length=length, edition=F("edition") + 1, **missing_fields)
            sync_dialogue_topics([article.pk])


def _get_content_fields(article: CorpusArticle) -> dict[str, str]:
    values = {name: strip_nul(getattr(article, name)) for name in _CONTENT_COLUMNS}
    return values | {"topic": values["topic"][:100]}


def _assign_splits(articles: Iterable[tuple[int, CorpusArticle]]) -> None:
    rows = [(article_id, article.split, True) for article_id, article in articles if article.split]
    insert_rows(
        SplitAssignment, ("article_id", "split", "official"), rows, skip_conflicts=True
    )  # a released article keeps its split
