"""Scores an earlier version's runs again from their replies, with the current metrics and beside the controls."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.models import Release
from duologue.errors import BadInput
from duologue.files import storage
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.text.grounding import get_grounding_signature
from duologue.tracker import Tracker
from modeling.engine.controls import get_control_replies
from modeling.engine.data import RELEASE_FILE_NAMES, open_release
from modeling.engine.data import Release as ReleaseFiles
from modeling.engine.faithfulness import FaithfulnessScorer
from modeling.engine.metrics import get_metrics_signature, summarize_tallies
from modeling.engine.run_directory import tally_reply_rows
from modeling.engine.run_logger import RunLogger
from modeling.engine.settings import CONTROLS
from modeling.jobs import RESCORE_RUNS
from modeling.models import Run
from modeling.runs.replies import read_reply_rows

MAX_RESCORED_PER_REQUEST = 500  # replies

_RETRY_AFTER = timedelta(minutes=30)

logger = logging.getLogger(__name__)


def _get_outdated_runs(release: Release | None = None) -> QuerySet[Run]:
    runs = (release.runs if release else Run.objects).exclude(key="")
    current = runs.filter(control_tallies__isnull=False, record__grounding_signature=get_grounding_signature())
    return runs.exclude(pk__in=current.values("pk"))


def _get_or_enqueue_job(release: Release) -> Job:
    """A job that ended recently is not repeated, since the runs that it left cannot be read."""
    is_recent = Q(state__in=Job.ACTIVE) | Q(finished_at__gt=timezone.now() - _RETRY_AFTER)
    jobs = Job.objects.filter(is_recent, kind=RESCORE_RUNS.name, parameters__release_id=release.pk)
    return jobs.last() or enqueue_job(RESCORE_RUNS, project=release.project, user=None, release_id=release.pk)


def queue_rescoring() -> None:
    """Runs periodically."""
    for release in Release.objects.filter(pk__in=_get_outdated_runs().values("release")).only("project"):
        _get_or_enqueue_job(release)


def ensure_current_scores(release: Release) -> None:
    """For a request that reads scores. It scores a few replies itself, and raises BadInput while a job scores more."""
    pair_counts = _get_outdated_runs(release).values_list("record__pairs__test", flat=True)
    if not pair_counts:
        return
    if sum(pair_counts) <= MAX_RESCORED_PER_REQUEST:
        rescore_outdated_runs(release, Tracker())
    elif (job := _get_or_enqueue_job(release)).is_active:
        message = _(
            "After an upgrade, this release's runs are being scored again. Come back when job %(id)s has finished."
        )
        raise BadInput(message % {"id": job.pk})


def rescore_outdated_runs(release: Release, tracker: Tracker) -> None:
    runs = list(_get_outdated_runs(release).defer("log", "curve"))
    if not runs:
        return
    with ExitStack() as stack:
        control_replies = None
        with _log_failure(f"release {release.pk}"):
            directory = stack.enter_context(storage.extract_stored_directory(release.key, RELEASE_FILE_NAMES))
            release_files = open_release(directory)
            control_replies = get_control_replies(release_files, release_files.read_pairs("test"))
        if control_replies is None:
            return
        for index, run in enumerate(runs):
            tracker.report(gettext_noop("Scoring"), index, len(runs))
            with _log_failure(f"run {run.pk}"):
                _rescore_run(run, release_files, control_replies)


@contextmanager
def _log_failure(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each storage backend has its own exception classes
        logger.warning("Rescoring %s failed and will be tried again: %r", subject, error)


def _rescore_run(run: Run, release_files: ReleaseFiles, control_replies: list[list[str]]) -> None:
    record = run.record or {}
    rows = read_reply_rows(run, range(record["pairs"]["test"]))
    # Stored tallies also hold the scores that need a model.
    tallies = run.get_tallies() if run.control_tallies else tally_reply_rows(rows, record, control_replies)
    faithfulness = FaithfulnessScorer(release_files, [[row["reply"] for row in rows], *control_replies], RunLogger())
    record |= faithfulness.add_grounding(tallies)
    metrics, *controls = map(summarize_tallies, tallies)
    signature = get_metrics_signature(record["language"])
    run.record = record | {
        "metrics": metrics,
        "signature": signature,
        "controls": dict(zip(CONTROLS, controls, strict=True)),
    }
    run.set_tallies(tallies)
    with transaction.atomic():
        run.save(update_fields=["record", "tallies", "control_tallies", "tally_columns"])
        Job.objects.filter(pk=run.job_id, state=Job.State.DONE).update(result={"run": run.pk, "metrics": metrics})
