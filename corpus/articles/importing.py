"""Imports articles: read and check everything, train, then filter and write in short batches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

from django.db.models import Max
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.articles.corrections import PROVENANCE_FIELDS, apply_corrections, find_stored_articles, get_corrections
from corpus.articles.editions import EditionLinker
from corpus.articles.filtering import OUTCOME_COLUMNS, ArticleFilter, Outcome, Status, get_deduplication_articles
from corpus.articles.parsing import ArticleParser, Candidate, ImportOptions
from corpus.articles.passages import LengthRange
from corpus.articles.readers import read_records
from corpus.articles.records import Record
from corpus.articles.refilter import reclassify_held_articles, refilter_article_ids
from corpus.articles.training import TrainingSample
from corpus.import_records import ImportRecorder
from corpus.models import Article, ArticleSettings, Import
from duologue.accounts.models import Project
from duologue.batching import batch_by_size
from duologue.database import insert_rows
from duologue.errors import BadInput
from duologue.files.sources import Source, apply_encoding, expand_archives, get_used_encodings
from duologue.files.spool import open_spool
from duologue.jobs.models import Job
from duologue.tracker import Tracker

_BATCH_SIZE = 400
_BATCH_CHARACTERS = 1_000_000
_CANDIDATE_COLUMNS = (
    "digest",
    "text_digest",
    "label",
    "length",
    "published_on",
    "url",
    "title",
    "text",
    "document_id",
    *PROVENANCE_FIELDS,
)

type FilteredArticle = tuple[Candidate, Outcome]


class _ClassifiedBatch(NamedTuple):
    candidates: Sequence[Candidate]
    outcomes_by_digest: dict[int, Outcome]  # of the new candidates, before the check for duplicates


class _BatchPlan(NamedTuple):
    new_articles: list[FilteredArticle]
    repeated_ids: list[int]
    corrections_by_id: dict[int, dict[str, Any]]


def import_articles(
    *, project: Project, sources: Iterable[Source], options: ImportOptions, tracker: Tracker, job: Job | None = None
) -> dict[str, Any]:
    sources = apply_encoding(sources, options.encoding)
    settings = ArticleSettings.get_for_project(project)
    if options.topic:
        settings.build_taxonomy().check_category(options.topic)
    recorder = ImportRecorder(project, Import.Kind.ARTICLES, sources, job=job, dry_run=options.dry_run)
    parser = ArticleParser(options, sum(source.size for source in sources))
    importer = ArticleImporter(project, recorder, tracker, training_only=options.training_only, corrects=True)
    with recorder.explain_full_disk(), expand_archives(sources) as files:
        result = importer.import_records(parser, read_project_records(settings, files))
    return recorder.finish(result | {"encoding": get_used_encodings(files)}, tracker)


def read_project_records(settings: ArticleSettings, files: Iterable[Source]) -> Iterator[Record]:
    lengths = LengthRange(settings.min_length, settings.max_length)
    return chain.from_iterable(read_records(file, lengths) for file in files)


def _get_size(candidate: Candidate) -> int:
    return len(candidate.title) + len(candidate.text) + len(candidate.url)


def insert_articles(project: Project, articles: Sequence[FilteredArticle]) -> list[int]:
    rows = [
        (project.pk, *(getattr(candidate, column) for column in _CANDIDATE_COLUMNS), *outcome.to_row())
        for candidate, outcome in articles
    ]
    columns = ("project_id", *_CANDIDATE_COLUMNS, *OUTCOME_COLUMNS)
    return [article_id for (article_id,) in insert_rows(Article, columns, rows, returning="id")]


class ArticleImporter:
    def __init__(
        self,
        project: Project,
        recorder: ImportRecorder,
        tracker: Tracker,
        *,
        training_only: bool = False,
        corrects: bool = False,
    ) -> None:
        self._project = project
        self._recorder = recorder
        self._tracker = tracker
        self._training_only = training_only
        self._corrects = corrects and not training_only
        self._settings = ArticleSettings.get_for_project(project)
        self._max_corrected_id = project.articles.aggregate(id=Max("id", default=0))["id"] if self._corrects else 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._corrected_ids: list[int] = []
        self._editions = EditionLinker()
        self.unstored_articles: dict[int, FilteredArticle] = {}  # by digest, in a dry run

    def import_records(self, parser: ArticleParser, records: Iterable[Record]) -> dict[str, Any]:
        tracker = self._tracker
        project = self._project
        sample = TrainingSample(self._settings)
        new_digests: set[int] = set()
        batch: Sequence[Candidate]
        with open_spool() as spool:
            candidates = parser.parse(records)
            for batch in batch_by_size(candidates, _get_size, max_count=_BATCH_SIZE, max_size=_BATCH_CHARACTERS):
                tracker.report(gettext_noop("Reading"), parser.row_count)
                stored = find_stored_articles(project.pk, batch, self._max_corrected_id)
                sample.add_candidates(candidate for candidate in batch if candidate.digest not in stored)
                new_digests.update(candidate.digest for candidate in batch if candidate.digest not in stored)
                self._editions.add_passages(batch, stored)
                spool.add(batch)
            parser.validate_import()
            if self._training_only and new_digests and not sample.has_new_examples:
                raise BadInput(_("No article here has a known label, so there is nothing to train on."))
            last_held_id = project.articles.filter(status=Status.HELD).aggregate(id=Max("id"))["id"]
            tracker.report(gettext_noop("Training the classifier"))
            classifier = sample.train() if new_digests else None
            superseded_ids = self._supersede_passages()
            # A dry run has not marked them, and a revised passage would be their duplicate.
            get_reference_articles = partial(get_deduplication_articles(project.pk).exclude, id__in=superseded_ids)
            article_filter = ArticleFilter(self._settings, classifier, get_reference_articles)

            def classify_batch(batch: Sequence[Candidate]) -> _ClassifiedBatch:
                for candidate in batch:
                    parser.resolve_date(candidate)
                    candidate.document_id = self._editions.resolve_document_id(candidate.document_id)
                new_candidates = [candidate for candidate in batch if candidate.digest in new_digests]
                return _ClassifiedBatch(batch, self._classify_contents(article_filter, new_candidates))

            for classified_batch in spool.map_ahead(classify_batch):
                tracker.report(gettext_noop("Filtering"), spool.consumed_count, spool.count)
                self._import_batch(article_filter, classified_batch)
        applies = not self._recorder.dry_run
        if self._corrected_ids and applies:
            refilter_article_ids(self._settings, self._corrected_ids, tracker)
        newly_accepted_count = 0
        if last_held_id and sample.has_new_examples:
            moves = reclassify_held_articles(self._settings, classifier, tracker, max_id=last_held_id, apply=applies)
            newly_accepted_count = moves["accepted"]
        summary = self._summarize(parser) | {"earlier_held_accepted": newly_accepted_count}
        return summary | ({"superseded": len(superseded_ids)} if superseded_ids else {})

    def _supersede_passages(self) -> list[int]:
        changes = self._editions.find_superseded_changes(self._project.pk) if self._corrects else {}
        for batch in batched(changes, _BATCH_SIZE) if not self._recorder.dry_run else ():
            with self._tracker.write_transaction():
                self._write_batch(_BatchPlan([], [], {pk: {"superseded": changes[pk]} for pk in batch}))
        return [article_id for article_id, is_superseded in changes.items() if is_superseded]

    def _classify_contents(self, article_filter: ArticleFilter, candidates: Sequence[Candidate]) -> dict[int, Outcome]:
        if self._training_only:
            topics = [article_filter.taxonomy.get_label_category(candidate.label) for candidate in candidates]
            outcomes = [Outcome(Status.TRAINING.value, topic=topic) for topic in topics]
        else:
            outcomes = article_filter.classify_contents(candidates)
        return {candidate.digest: outcome for candidate, outcome in zip(candidates, outcomes, strict=True)}

    def _import_batch(self, article_filter: ArticleFilter, batch: _ClassifiedBatch) -> None:
        if self._recorder.dry_run:
            plan = self._plan_batch(article_filter, batch)
            self.unstored_articles |= {article[0].digest: article for article in plan.new_articles}
            article_filter.unstored_texts |= {
                candidate.digest: candidate.text for candidate, _outcome in plan.new_articles
            }
        else:
            plan = article_filter.commit(
                partial(self._plan_batch, article_filter, batch), self._write_batch, self._tracker
            )
        self._counts.update((outcome.status, outcome.reason) for _candidate, outcome in plan.new_articles)
        self._corrected_ids += plan.corrections_by_id

    def _plan_batch(self, article_filter: ArticleFilter, classified_batch: _ClassifiedBatch) -> _BatchPlan:
        """Looks the rows up again, since another import of the same file may be running."""
        batch, outcomes = classified_batch
        stored = find_stored_articles(self._project.pk, batch, self._max_corrected_id)
        new_candidates = [candidate for candidate in batch if candidate.digest not in stored]
        deleted_candidates = [candidate for candidate in new_candidates if candidate.digest not in outcomes]  # by undo
        outcomes |= self._classify_contents(article_filter, deleted_candidates)
        new_articles = [(candidate, copy(outcomes[candidate.digest])) for candidate in new_candidates]
        if not self._training_only:
            article_filter.reject_duplicates(new_articles)
        corrections_by_id = {
            row.id: corrections
            for candidate in batch
            if self._corrects
            and (row := stored.get(candidate.digest))
            and (corrections := get_corrections(candidate, row))
        }
        return _BatchPlan(new_articles, [row.id for row in stored.values()], corrections_by_id)

    def _write_batch(self, plan: _BatchPlan) -> None:
        previous_values = apply_corrections(self._settings, plan.corrections_by_id)
        created_ids = insert_articles(self._project, plan.new_articles)
        self._recorder.add_ids(created_articles=created_ids, repeated_articles=plan.repeated_ids)
        self._recorder.add_corrections(previous_values)

    def _summarize(self, parser: ArticleParser) -> dict[str, Any]:
        counts = self._counts
        return {
            "read": parser.row_count,
            "accepted": counts[Status.ACCEPTED, ""],
            "held": sum(count for (status, _reason), count in counts.items() if status == Status.HELD),
            "rejected": {
                reason: counts[Status.REJECTED, reason]
                for reason in Article.Reason.values
                if counts[Status.REJECTED, reason]
            },
            "training": counts[Status.TRAINING, ""],
            "corrected": len(self._corrected_ids),
            "already_imported": parser.row_count - parser.error_count - counts.total() - len(self._corrected_ids),
            **self._editions.summarize(),
            "ignored_keys": parser.metadata_collector.ignored_keys,
            "unread_dates": parser.unread_date_count,
            "errors": parser.error_count,
            "error_rows": parser.errors,
        }
