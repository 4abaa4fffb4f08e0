"""Imports a finished corpus. Every file is read and validated before anything is written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import orjson
from django.db.models import Count
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop

from corpus.availability import get_excluded_articles, get_excluded_dialogues
from corpus.dialogues.citation_labels import dump_source_labels
from corpus.dialogues.collection_details import get_details
from corpus.dialogues.copies import CopyDetector
from corpus.dialogues.corpus_writer import IMPORT_BATCH_SIZE, CorpusWriter, DialogueRow, strip_nul
from corpus.dialogues.near_duplicates import join_utterances
from corpus.dialogues.official_splits import are_splits_usable
from corpus.dialogues.transcripts import dump_transcript
from corpus.digests import compute_digest
from corpus.formats import detect_corpus_format, native
from corpus.formats.base import CorpusArticle, CorpusDialogue, Format, convert_items, parse_optional_text
from corpus.import_records import ImportRecorder
from corpus.languages import set_project_language
from corpus.metadata import MetadataCollector, dump_metadata
from corpus.models import Article, Import
from duologue.accounts.models import Language, Project
from duologue.batching import batch_by_size
from duologue.errors import BadInput
from duologue.files.limits import check_row_count
from duologue.files.sources import Source, apply_encoding, expand_archives, get_used_encodings
from duologue.files.spool import open_spool
from duologue.jobs.models import Job
from duologue.option_names import format_option
from duologue.text.minhash import compute_text_fingerprints
from duologue.text.units import HAN
from duologue.tracker import Tracker

MIX_LABEL = gettext_lazy("Add it even if the project holds other data")

_LANGUAGE_SAMPLE_SIZE = 200
_BATCH_CHARACTERS = 2_500_000


@dataclass(frozen=True)
class CorpusOptions:
    mix: bool = False  # allows an import into a project with articles, or dialogues of another format or language
    source: str = ""
    licence: str = ""
    encoding: str = ""
    dry_run: bool = False
    keep_keys: Sequence[str] = ()  # the extra keys to store as metadata


def import_corpus(
    *, project: Project, sources: Iterable[Source], options: CorpusOptions, tracker: Tracker, job: Job | None = None
) -> dict[str, Any]:
    sources = apply_encoding(sources, options.encoding)
    stored_bytes = sum(source.size for source in sources)
    recorder = ImportRecorder(project, Import.Kind.CORPUS, sources, job=job, dry_run=options.dry_run)
    articles: dict[int, CorpusArticle] = {}
    splits: set[str] = set()
    batch: Sequence[DialogueRow]
    collector = MetadataCollector(options.keep_keys)
    excluded = _ExclusionFilter(project)

    def get_size(row: DialogueRow) -> int:
        return (
            len(row.transcript) + len(row.scenario) + len(row.metadata or "") + len(articles[row.article_digest].text)
        )

    with recorder.explain_full_disk(), open_spool() as spool:
        with expand_archives(sources) as files:
            corpus_format, data_files = detect_corpus_format(files)
            corpus_format = _add_provenance(corpus_format, data_files, options)
            own_topics = native.read_own_topics(data_files)
            _check_not_mixed(project, corpus_format, options)
            rows = excluded.filter_rows(_read_rows(corpus_format, data_files, articles, collector), articles)
            for batch in batch_by_size(rows, get_size, max_count=IMPORT_BATCH_SIZE, max_size=_BATCH_CHARACTERS):
                spool.add(batch)
                splits.update(row.split for row in batch)
                tracker.report(gettext_noop("Reading"), spool.count)
                check_row_count(spool.count, stored_bytes)
        is_backfill = project.imported_corpora.filter(format=corpus_format.name).exists()
        if not (spool.count or excluded.skipped_count or is_backfill):
            raise BadInput(_("These files hold no dialogue. Import the dialogues before their article texts."))
        writer = CorpusWriter(project, corpus_format, articles, recorder, tracker)
        for batch in spool.map_ahead(_add_fingerprints):
            tracker.report(gettext_noop("Storing"), spool.consumed_count, spool.count)
            with writer.lock():
                if not spool.consumed_count:
                    _check_not_mixed(project, corpus_format, options)  # again: another import may have started
                    _set_project_language(project, corpus_format.language or _detect_language(batch), options)
                writer.write(batch)
        writer.backfill_existing_articles()
        writer.add_own_topics(own_topics)
    if is_backfill and any(splits):
        splits.update(
            project.dialogues.filter(corpus__format=corpus_format.name)
            .values_list("official_split", flat=True)
            .distinct()
        )
    result = {
        "format": corpus_format.name,
        **writer.counts,
        "out_of_use": excluded.skipped_count,
        "dialogues_without_article_text": _count_without_text(project, articles, writer),
        "splits": _describe_splits(articles, splits),
        "ignored_keys": collector.ignored_keys,
        "encoding": get_used_encodings(files),
    }
    return recorder.finish(result, tracker)


def _count_without_text(project: Project, articles: dict[int, CorpusArticle], writer: CorpusWriter) -> int:
    """Counts the project's dialogues whose article has no text, as they are after the import or would be."""
    stored = project.dialogues.filter(article__in=project.articles.filter(length=0).values("id"))
    counts = Counter(dict(stored.values_list("article__digest").annotate(count=Count("*"))))
    return sum(
        count
        for digest, count in (counts + writer.unstored_counts).items()
        if digest not in articles or not articles[digest].text.strip()
    )


def _describe_splits(articles: dict[int, CorpusArticle], splits: set[str]) -> str:
    """Returns "official" if releases keep the corpus's own splits, "ignored" if some are missing, and else "none"."""
    if are_splits_usable(splits) or any(article.split for article in articles.values()):
        return "official"
    return "ignored" if any(splits) else "none"


class _ExclusionFilter:
    """Skips excluded dialogues and articles, so that importing an earlier release cannot restore them."""

    def __init__(self, project: Project) -> None:
        self._copies = CopyDetector(get_excluded_dialogues(project.pk))
        articles = get_excluded_articles(project.pk).values_list("digest", "text")
        self._article_digests = {digest for digest, _text in articles}
        self._article_texts = {text for _digest, text in articles if text}
        self.skipped_count = 0

    def filter_rows(self, rows: Iterable[DialogueRow], articles: dict[int, CorpusArticle]) -> Iterator[DialogueRow]:
        for row in rows:
            article_text = articles[row.article_digest].text
            has_excluded_article = row.article_digest in self._article_digests or article_text in self._article_texts
            if has_excluded_article or self._copies.is_copy(row.name, row.transcript):
                self.skipped_count += 1
            else:
                yield row


def _read_rows(
    corpus_format: Format, files: Sequence[Source], articles: dict[int, CorpusArticle], collector: MetadataCollector
) -> Iterator[DialogueRow]:
    get_digest = lru_cache(maxsize=16)(compute_digest)  # an article's dialogues are usually adjacent
    for item in corpus_format.read(files):
        article = item.article if isinstance(item, CorpusDialogue) else item
        article_digest = (
            get_digest(corpus_format.name, article.source_id)
            if article.source_id
            else get_digest("corpus", article.text)
        )
        articles.setdefault(article_digest, article)
        if isinstance(item, CorpusDialogue):
            transcript = dump_transcript(item.utterances)
            digest = compute_digest(item.name, str(article_digest), item.scenario, transcript)
            name = strip_nul(item.name)[:200] or f"{digest:016x}"
            scenario = strip_nul(item.scenario)
            text = join_utterances(item.utterances)
            item.collect_metadata(collector)
            metadata = dump_metadata(item.metadata)
            labels = dump_source_labels(item.citations) if "\0" not in article.text else ""  # storing removes NUL
            yield DialogueRow(
                digest,
                name,
                article_digest,
                len(item.utterances),
                scenario,
                transcript,
                item.split,
                labels,
                metadata,
                text,
                get_details(item),
            )


def _add_fingerprints(rows: Sequence[DialogueRow]) -> list[DialogueRow]:
    fingerprints = compute_text_fingerprints([row.text for row in rows])
    return [
        row._replace(fingerprint=fingerprint.tobytes()) for row, fingerprint in zip(rows, fingerprints, strict=True)
    ]


def _add_provenance(corpus_format: Format, files: Sequence[Source], options: CorpusOptions) -> Format:
    """Takes the source, licence and language from a release's manifest. Values in `options` take precedence."""

    def parse_provenance(manifest: Any) -> dict[str, str]:
        sources = manifest.get("sources") or []
        joined = {
            key: "; ".join(filter(None, (parse_optional_text(source.get(key)) for source in sources)))
            for key in ("source", "licence")
        }
        return {**joined, "language": manifest["language"] if manifest.get("language") in Language.values else ""}

    manifest_values = [
        values
        for file in files
        if file.name.name == native.MANIFEST_FILE_NAME
        for values in convert_items(file, parse_provenance)
    ]
    provenance = (
        manifest_values[0]
        if manifest_values
        else {"source": corpus_format.source, "licence": corpus_format.licence, "language": corpus_format.language}
    )
    return replace(
        corpus_format,
        source=strip_nul(options.source or provenance["source"] or files[0].name.parts[0]),
        licence=strip_nul(options.licence or provenance["licence"]),
        language=provenance["language"],
    )


def _build_mix_error(cause: str) -> BadInput:
    option = format_option("--mix", MIX_LABEL)
    return BadInput(f"{cause} " + _("Use a new project, or confirm with %(option)s.") % {"option": option})


def _check_not_mixed(project: Project, corpus_format: Format, options: CorpusOptions) -> None:
    if options.mix:
        return
    if project.dialogues.exclude(corpus__format=corpus_format.name).exists():
        raise _build_mix_error(_("This project holds dialogues from rooms or of another format."))
    if project.articles.filter(status__in=Article.FILTERED_STATUSES).exists():
        raise _build_mix_error(_("This project holds news articles for collecting dialogues."))


def _detect_language(rows: Sequence[DialogueRow]) -> str:
    sample = " ".join(
        utterance["text"] for row in rows[:_LANGUAGE_SAMPLE_SIZE] for utterance in orjson.loads(row.transcript)
    )
    han_count = len(re.findall(f"[{HAN}]", sample))
    latin_word_count = len(re.findall("[A-Za-z]+", sample))
    return Language.ENGLISH if latin_word_count > han_count else Language.CHINESE


def _set_project_language(project: Project, language: str, options: CorpusOptions) -> None:
    project.refresh_from_db(fields=["language"])
    if language == project.language:
        return
    if project.articles.exists():
        if not options.mix:
            raise _build_mix_error(_("This corpus is not in the project's language."))
    elif not options.dry_run:
        set_project_language(project, language)
