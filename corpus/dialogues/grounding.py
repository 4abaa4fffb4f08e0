"""What each stored utterance rests on: the cached automatic results, with people's citations in their place."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import orjson
from django.db.models import QuerySet
from django.utils.translation import gettext_noop

from corpus.dialogues.queries import get_current_revisions
from corpus.jobs import GROUND_DIALOGUES
from corpus.models import Article, AutomaticGrounding, Revision
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project
from duologue.database import InArray, insert_rows
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.processes import map_in_processes
from duologue.text.grounding import Grounding, get_grounding_signature
from duologue.text.grounding.transcripts import ArticleTranscripts, ground_transcripts
from duologue.tracker import Tracker

_BATCH_SIZE = 300
_PROCESS_POOL_THRESHOLD = 1_500  # dialogues; a new process needs over a second for its first one


class UtteranceGrounding(Grounding):
    citation_source: str


def store_results(rows: Sequence[tuple[int, str]]) -> None:
    """Each of `rows` is a revision's id and its result from `ground_transcripts`."""
    values = [(revision_id, get_grounding_signature(), results) for revision_id, results in rows]
    insert_rows(AutomaticGrounding, ("revision_id", "signature", "results"), values, skip_conflicts=True)


def _filter_missing(revisions: QuerySet[Revision]) -> QuerySet[Revision]:
    return revisions.filter(dialogue__article__length__gt=0).exclude(grounding__signature=get_grounding_signature())


def _load_batches(rows: Sequence[tuple[int, int]]) -> Iterator[list[ArticleTranscripts]]:
    """`rows` are sorted pairs of an article's id and a revision's."""
    for batch in batched(rows, _BATCH_SIZE):
        texts = dict(Article.objects.filter(InArray("id", [row[0] for row in batch])).values_list("id", "text"))
        revisions = Revision.objects.filter(InArray("id", [row[1] for row in batch]))
        articles = {article_id: ArticleTranscripts(text, {}) for article_id, text in texts.items()}
        for revision_id, article_id, transcript in revisions.values_list("id", "dialogue__article", "transcript"):
            if article_id in articles:
                articles[article_id].transcripts[revision_id] = transcript
        yield list(articles.values())


def ground_missing_revisions(revisions: QuerySet[Revision], project_id: int, tracker: Tracker) -> int:
    """Computes and stores the results that `revisions` lack, and returns how many they were."""
    rows = sorted(_filter_missing(revisions).values_list("dialogue__article", "id"))
    done_count = 0
    is_parallel = len(rows) > _PROCESS_POOL_THRESHOLD
    for results in map_in_processes(ground_transcripts, _load_batches(rows), is_parallel=is_parallel):
        with tracker.write_transaction():
            lock_project(project_id)  # an import may have been undone meanwhile
            existing_ids = list(Revision.objects.filter(InArray("id", list(results))).values_list("id", flat=True))
            AutomaticGrounding.objects.filter(InArray("revision", existing_ids)).delete()
            store_results([(revision_id, results[revision_id]) for revision_id in existing_ids])
        done_count += len(results)
        tracker.report(gettext_noop("Finding citations"), done_count, len(rows))
    return len(rows)


def ground_project(project: Project, tracker: Tracker) -> int:
    return ground_missing_revisions(get_current_revisions().filter(dialogue__project=project), project.pk, tracker)


def queue_grounding() -> None:
    """Runs after an import, and periodically for the dialogues of an earlier version or method."""
    for project in Project.objects.all():
        is_queued = project.jobs.filter(kind=GROUND_DIALOGUES.name, state__in=Job.ACTIVE).exists()
        if not is_queued and _filter_missing(get_current_revisions().filter(dialogue__project=project)).exists():
            enqueue_job(GROUND_DIALOGUES, project=project, user=None)


def _apply_labels(results: str, keys: list[str] | None, labels: dict[str, Any] | None) -> list[UtteranceGrounding]:
    groundings: list[UtteranceGrounding] = [
        {"citations": citations, "citation_source": "automatic", "support_score": support_score, "conflicts": conflicts}
        for citations, support_score, conflicts in orjson.loads(results)
    ]
    for index, grounding in enumerate(groundings) if labels else ():
        if labels and (label := labels.get(keys[index] if keys else str(index))):
            grounding["citation_source"], grounding["citations"] = label
    return groundings


def load_groundings(revision_ids: Sequence[int]) -> dict[int, list[UtteranceGrounding]]:
    """Omits a revision whose article has no text. It computes any missing result, and stores nothing."""
    revisions = Revision.objects.filter(InArray("id", revision_ids))
    columns = (
        "id",
        "grounding__signature",
        "grounding__results",
        "utterance_keys",
        "dialogue__citation_labels__labels",
    )
    rows = list(revisions.values_list(*columns))
    results = {row[0]: row[2] for row in rows if row[1] == get_grounding_signature()}
    if len(results) < len(rows):
        for batch in _load_batches(sorted(_filter_missing(revisions).values_list("dialogue__article", "id"))):
            results |= ground_transcripts(batch)
    return {row[0]: _apply_labels(results[row[0]], *row[3:]) for row in rows if row[0] in results}


def get_groundings(revision: Revision) -> list[UtteranceGrounding]:
    """Empty if the article has no text."""
    return load_groundings([revision.pk]).get(revision.pk, [])
