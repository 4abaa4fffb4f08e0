"""Flags the spans that releases mask: personal data that a scan finds, and any text that a reviewer selects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from operator import itemgetter
from typing import Any

import orjson
from django.db.models import Q, QuerySet
from django.utils.translation import gettext_noop

from corpus.models import Article, Flag, Revision
from corpus.models.articles import build_full_text
from duologue.accounts.locks import lock_project
from duologue.batching import batch_by_size
from duologue.database import InArray, insert_rows, map_in_database_processes
from duologue.text.personal_data import PublicText, may_hold_personal_data
from duologue.tracker import Tracker

SELECTED_BY_REVIEWER = "selected"

_BATCH_SIZE = 1000
_MIN_NAME_LENGTH = 2

type FlagDetails = dict[str, Any]


def get_keyed_texts(revision: Revision) -> dict[str | None, str]:
    return {None: revision.scenario} | {record["key"]: record["text"] for record in revision.records}


def get_flagged_text(flag: Flag) -> str:
    return get_keyed_texts(flag.revision)[flag.details["key"]][flag.details["start"] : flag.details["end"]]


def find_occurrences(revision: Revision, texts: Iterable[str]) -> Iterator[FlagDetails]:
    for selected_text in texts:
        yield from _find_matches(revision, re.compile(re.escape(selected_text)))


def _find_matches(revision: Revision, pattern: re.Pattern[str]) -> Iterator[FlagDetails]:
    for key, text in get_keyed_texts(revision).items():
        for match in pattern.finditer(text):
            yield {"key": key, "start": match.start(), "end": match.end(), "what": SELECTED_BY_REVIEWER}


def _find_missing_flags(spans_by_revision: dict[int, list[FlagDetails]]) -> list[tuple[int, FlagDetails]]:
    """A span that has a flag keeps it, so that a cleared one stays cleared."""
    get_position = itemgetter("key", "start", "end")
    missing = {
        (revision_id, get_position(span)): span for revision_id, spans in spans_by_revision.items() for span in spans
    }
    flags = (
        Flag.objects.filter(InArray("revision", list(spans_by_revision)))
        .order_by()
        .values_list("revision", "kind", "details")
    )
    for revision_id, kind, details in flags:
        if kind == Flag.Kind.PERSONAL_DATA:
            missing.pop((revision_id, get_position(details)), None)
    return [(revision_id, span) for (revision_id, _position), span in missing.items()]


def insert_flags(flags: Iterable[tuple[int, str, FlagDetails]]) -> None:
    """Each of `flags` is a revision's id, a kind and its details."""
    rows = [(revision_id, str(kind), orjson.dumps(details).decode()) for revision_id, kind, details in flags]
    insert_rows(Flag, ("revision_id", "kind", "details"), rows)


def _insert_missing_flags(spans_by_revision: dict[int, list[FlagDetails]]) -> None:
    missing = _find_missing_flags(spans_by_revision)
    insert_flags((revision_id, Flag.Kind.PERSONAL_DATA, span) for revision_id, span in missing)


def add_flags(revision: Revision, spans: Iterable[FlagDetails]) -> None:
    """The caller holds the project's lock."""
    _insert_missing_flags({revision.pk: list(spans)})


def flag_name(revisions: QuerySet[Revision], name: str) -> None:
    """Flags each occurrence of `name`, unless the article has it too. The caller holds the project's lock."""
    if len(name) < _MIN_NAME_LENGTH:
        return
    pattern = re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])")
    matching = revisions.filter(Q(scenario__contains=name) | Q(transcript__contains=orjson.dumps(name).decode()[1:-1]))
    for revision in matching.select_related("dialogue__article"):
        if not pattern.search(revision.dialogue.article.full_text):
            add_flags(revision, _find_matches(revision, pattern))


def _scan_revisions(revision_ids: Sequence[int]) -> dict[int, list[FlagDetails]]:
    """Returns the spans of each revision that has one without a flag."""
    columns = ("id", "scenario", "transcript", "utterance_keys", "dialogue__article")
    rows = Revision.objects.filter(InArray("id", revision_ids)).values_list(*columns)
    candidates = [row for row in rows if may_hold_personal_data(row[1]) or may_hold_personal_data(row[2])]
    articles = Article.objects.filter(InArray("id", [row[-1] for row in candidates])).values_list("id", "title", "text")
    public_texts = {article_id: PublicText(build_full_text(title, text)) for article_id, title, text in articles}
    spans_by_revision = {}
    for revision_id, scenario, transcript, keys, article_id in candidates:
        texts = {None: scenario} | {
            keys[index] if keys else str(index): utterance["text"]
            for index, utterance in enumerate(orjson.loads(transcript))
        }
        if article_id in public_texts and (spans := public_texts[article_id].find_private_data(texts)):
            spans_by_revision[revision_id] = spans
    return {
        revision_id: spans_by_revision[revision_id] for revision_id, _span in _find_missing_flags(spans_by_revision)
    }


def flag_personal_data(revision_ids: Sequence[int], project_id: int, tracker: Tracker) -> None:
    """Scans revisions of any origin, including those stored before a pattern was added."""
    results = map_in_database_processes(_scan_revisions, batched(revision_ids, _BATCH_SIZE), len(revision_ids))
    for batch_index, spans_by_revision in enumerate(results):
        tracker.report(gettext_noop("Checking"), batch_index * _BATCH_SIZE, len(revision_ids))
        found = spans_by_revision.items()
        for chunk in batch_by_size(found, lambda item: len(item[1]), max_count=_BATCH_SIZE, max_size=_BATCH_SIZE):
            with tracker.write_transaction():
                lock_project(project_id)
                _insert_missing_flags(dict(chunk))
