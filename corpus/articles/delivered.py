"""The articles that arrive inside a delivery's dialogues."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

from django.db.models import Q
from django.utils.translation import gettext as _
from pyroaring import BitMap

from corpus.articles.filtering import Reason, Status
from corpus.articles.importing import ArticleImporter, insert_articles
from corpus.articles.parsing import ArticleParser, ImportOptions
from corpus.articles.records import IDENTITY_COLUMNS, Record
from corpus.articles.reservations import get_reservation_conflict
from corpus.formats.base import CorpusArticle
from corpus.import_records import ImportRecorder
from corpus.models import Article, Import
from duologue.accounts.models import Project
from duologue.errors import BadInput
from duologue.text.minhash import compute_fingerprints, hash_shingles
from duologue.tracker import Tracker

type ArticleCells = tuple[str, ...]  # the values of `_FIELDS`

_FIELDS = ("title", "text", "label", "url", "id", "licence", "metadata")


def _get_cells(article: CorpusArticle) -> ArticleCells:
    provenance = (article.external_id, article.licence, article.metadata or "")
    return article.title, article.text, article.topic, article.url, *provenance


def _is_named_by_id(article: CorpusArticle) -> bool:
    return bool(article.external_id) and not article.text


class DeliveredArticles:
    """Imports a team's `articles` through the filter, and then finds the row of each."""

    def __init__(
        self,
        project: Project,
        team_id: int | None,
        articles: Sequence[CorpusArticle],
        recorder: ImportRecorder,
        tracker: Tracker,
    ) -> None:
        self._project = project
        self._team_id = team_id
        records = {
            cells: Record("", 0, dict(zip(_FIELDS, cells, strict=True)), IDENTITY_COLUMNS)
            for cells in (_get_cells(article) for article in articles if not _is_named_by_id(article))
        }
        self._digests = {
            cells: next(ArticleParser(ImportOptions()).parse([record])).digest for cells, record in records.items()
        }
        records_by_digest = {digest: records[cells] for cells, digest in self._digests.items()}
        self._importer = ArticleImporter(project, recorder, tracker)
        if records:
            self._importer.import_records(ArticleParser(ImportOptions()), records_by_digest.values())

    @cached_property
    def _pool_ids(self) -> BitMap:
        """The articles that were imported for the rooms, and that no delivery brought along."""
        records = self._project.imports.filter(kind=Import.Kind.ARTICLES, undone_at=None)
        return BitMap.union(BitMap(), *(record.get_ids("created_articles") for record in records))

    def get_reservation_conflict(self, article: Article, delivered: CorpusArticle) -> str:
        return get_reservation_conflict(
            article,
            self._team_id,
            is_own_article=article.pk not in self._pool_ids,
            is_named_by_id=_is_named_by_id(delivered),
        )

    def _get_row(self, digest: int) -> Article:
        """In a dry run, returns an unsaved row for a new article."""
        if row := self._project.articles.filter(digest=digest).first():
            return row
        if digest not in self._importer.unstored_articles:
            raise BadInput(_("An import was undone at the same moment. Try again."))
        candidate, outcome = self._importer.unstored_articles[digest]
        fields = {"title": candidate.title, "text": candidate.text, "length": candidate.length, **asdict(outcome)}
        return Article(project=self._project, digest=digest, **fields)

    def find_article(self, delivered: CorpusArticle, replaces: Article | None = None) -> Article | None:
        """A duplicate stands for its original, unless it completes `replaces`, a returned dialogue's article.

        Returns None for an id that is not of an article that the team has reserved, or has delivered on.
        """
        if _is_named_by_id(delivered):
            is_number = (
                delivered.external_id.isascii() and delivered.external_id.isdigit() and len(delivered.external_id) < 19
            )
            named = self._project.articles.filter(pk=int(delivered.external_id) if is_number else 0)
            team_id = self._team_id or 0
            return named.filter(Q(reservation__team=team_id) | Q(dialogues__team=team_id)).first()
        article = self._get_row(self._digests[_get_cells(delivered)])
        if article.duplicate_of is None:
            return article
        original = self._get_row(article.duplicate_of)
        is_completion = original == replaces and (article.length > original.length or "\ufffd" in original.text)
        return article if is_completion else original

    def get_article(self, delivered: CorpusArticle, replaces: Article | None = None) -> Article | None:
        """Like `find_article`, and makes the row usable. The caller holds the project's lock."""
        article = self.find_article(delivered, replaces)
        if article is None or _is_named_by_id(delivered):
            return article
        if article.pk is None:  # in a dry run, which the caller rolls back
            insert_articles(self._project, [self._importer.unstored_articles[article.digest]])
            article = self._get_row(article.digest)
        if article.duplicate_of is None or article.digest != self._digests[_get_cells(delivered)]:
            return article
        original = self._get_row(article.duplicate_of)
        article.status, article.reason, article.topic = original.status, original.reason, original.topic
        article.fingerprint = compute_fingerprints([hash_shingles(article.text)]).tobytes()
        article.duplicate_of = None
        article.decided = True  # or the filter would reject it as a duplicate again
        article.save(update_fields=["status", "reason", "topic", "fingerprint", "duplicate_of", "decided"])
        return article


def reject_if_replaced(article: Article, replacement: Article) -> None:
    """Once its last dialogue has moved to `replacement`, a damaged article must not reach a room."""
    unused = Article.objects.filter(pk=article.pk, used_slot_count=0, status=Status.ACCEPTED)
    unused.update(
        status=Status.REJECTED, reason=Reason.DUPLICATE, duplicate_of=replacement.digest, decided=True, fingerprint=None
    )
