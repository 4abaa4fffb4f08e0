"""Serves reports to requests. A few new dialogues are counted inline; many, or a very large corpus, go to a job."""

import io
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.utils import timezone

from corpus.availability import get_usable_dialogues
from corpus.jobs import COUNT_DIALOGUES
from corpus.models import Release, Subset
from corpus.reports.authors import Owners
from corpus.reports.count_cache import CountsLoader
from corpus.reports.dialogue_selection import select_accepted_dialogues, select_released_dialogues
from corpus.reports.figures import Report, build_group_figures, build_project_report
from corpus.reports.groups import GROUPING_LABELS
from corpus.reports.ranking import Measures, compute_measures
from duologue.accounts.models import Project, User
from duologue.files.storage import store_file
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.tracker import Tracker

MAX_COUNTED_PER_REQUEST = 300
MAX_SUMMED_PER_REQUEST = 25_000  # dialogues; summing more would block the rooms that share the process

_REFRESH_AFTER = timedelta(seconds=30)
_EXPIRE_AFTER = timedelta(minutes=5)


class ReportScope(NamedTuple):
    """A project's accepted dialogues, those of one of its subsets, or a release."""

    project: Project
    release: Release | None = None
    subset: Subset | None = None

    @property
    def job_parameters(self) -> dict[str, Any]:
        return {"release_id": self.release.pk if self.release else 0, "subset_id": self.subset.pk if self.subset else 0}

    @property
    def is_large(self) -> bool:
        if self.release:
            return self.release.report["total"]["dialogues"] > MAX_SUMMED_PER_REQUEST
        return get_usable_dialogues(self.project.pk)[MAX_SUMMED_PER_REQUEST:].exists()

    def create_loader(self) -> CountsLoader:
        if self.release:
            return CountsLoader(self.project, select_released_dialogues(self.release))
        return CountsLoader(self.project, select_accepted_dialogues(self.project, self.subset))

    def build_report(self, group_by: str | None, tracker: Tracker, loader: CountsLoader | None = None) -> Report:
        if not self.release:
            return build_project_report(self.project, tracker, loader or self.create_loader(), group_by)
        if not group_by:
            return self.release.report
        owners = Owners(self.project, (loader or self.create_loader()).get_counts(tracker))
        return self.release.report | build_group_figures(owners, group_by)


class LazyFigures(NamedTuple):
    get_report: Callable[[str | None], Report]  # takes `group_by`
    get_measures: Callable[[], Measures]


def get_report_or_job(scope: ReportScope, user: User, group_by: str | None = None) -> Report | Job:
    if scope.release and not group_by:
        return scope.release.report
    figures = get_figures_or_job(scope, user)
    return figures if isinstance(figures, Job) else figures.get_report(group_by)


def get_figures_or_job(scope: ReportScope, user: User) -> LazyFigures | Job:
    if not scope.is_large:
        loader = scope.create_loader()
        if loader.uncached_count > MAX_COUNTED_PER_REQUEST:
            return _get_or_enqueue_job(scope, user)
        return LazyFigures(
            lambda group_by: scope.build_report(group_by, Tracker(), loader),
            lambda: compute_measures(loader.get_counts(Tracker())),
        )
    latest_job = _get_finished_jobs(scope).first()
    age = (
        timezone.now() - latest_job.finished_at
        if latest_job and latest_job.finished_at and not scope.release
        else timedelta(0)
    )
    if latest_job is None or age > _EXPIRE_AFTER:
        return _get_or_enqueue_job(scope, user)
    if age > _REFRESH_AFTER:
        _get_or_enqueue_job(scope, user)
    result: Any = latest_job.result
    return LazyFigures(
        lambda group_by: result["report"] | result["groupings"].get(group_by, {}),
        lambda: _load_measures(result["measures"]),
    )


def run_counting_job(scope: ReportScope, tracker: Tracker) -> dict[str, Any]:
    """Runs the counting job. For a large corpus, requests are served from the job's result."""
    counted_at = timezone.now()
    loader = scope.create_loader()
    counts = loader.get_counts(tracker)
    if not scope.is_large:
        return {"dialogues": len(counts.rows)}
    for outdated_job in _get_finished_jobs(scope)[1:]:  # a request may be reading the latest result
        default_storage.delete((outdated_job.result or {})["measures"])
        outdated_job.delete()
    owners = Owners(scope.project, counts)
    file = io.BytesIO()
    np.save(file, compute_measures(counts))
    return {
        "dialogues": len(counts.rows),
        "report": scope.build_report(None, tracker, loader)
        | ({} if scope.release else {"counted_at": counted_at.isoformat()}),
        "groupings": {group_by: build_group_figures(owners, group_by) for group_by in GROUPING_LABELS},
        "measures": store_file("measures", file),
    }


def _get_count_jobs(scope: ReportScope) -> QuerySet[Job]:
    lookups = {f"parameters__{name}": value for name, value in scope.job_parameters.items()}
    return scope.project.jobs.filter(kind=COUNT_DIALOGUES.name, **lookups)


def _get_finished_jobs(scope: ReportScope) -> QuerySet[Job]:
    return _get_count_jobs(scope).filter(state=Job.State.DONE, result__has_key="measures").order_by("-id")


def _get_or_enqueue_job(scope: ReportScope, user: User) -> Job:
    active_job = _get_count_jobs(scope).filter(state__in=Job.ACTIVE).first()
    return active_job or enqueue_job(COUNT_DIALOGUES, project=scope.project, user=user, **scope.job_parameters)


def _load_measures(storage_key: str) -> Measures:
    with default_storage.open(storage_key) as file:
        return np.load(io.BytesIO(file.read()))
