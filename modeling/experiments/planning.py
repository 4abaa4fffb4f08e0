"""Turns an experiment into runs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.models import Release
from duologue.accounts.access import Access
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.jobs.services import enqueue_job
from duologue.tracker import Tracker
from modeling.engine.data import open_release
from modeling.engine.metrics import DEFAULT_PRIMARY_METRIC
from modeling.engine.presets import LANGUAGE_MODEL_RECIPES
from modeling.engine.settings import Settings
from modeling.engine.training_data import count_tokens, load_training_data
from modeling.jobs import PLAN_EXPERIMENT
from modeling.models import Experiment, LeaderboardSettings
from modeling.runs.releases import extract_releases
from modeling.runs.starting import MAX_RUNS_PER_REQUEST, check_run_settings, start_runs

CURVE_PERCENTS = (10, 25, 50, 100)

Kind = Experiment.Kind


class Arm(NamedTuple):
    test: int  # ids of releases
    train: int | None
    percent: int = 100


def list_arms(kind: str, release_ids: Sequence[int], settings: Settings) -> list[Arm]:
    own = release_ids[0]
    if kind == Kind.CURVE:
        return [Arm(own, own, percent) for percent in CURVE_PERCENTS]
    if kind == Kind.MATRIX:
        return [Arm(test, train) for test in release_ids for train in release_ids]
    untuned = [None] if settings.tuning else []
    return [Arm(test, train) for test in (own, release_ids[-1]) for train in (own, release_ids[1], *untuned)]


@transaction.atomic
def create_experiment(
    *, access: Access, kind: str, releases: Sequence[Release], settings: Settings, seeds: Sequence[int], bertscore: bool
) -> Experiment:
    """The first of `releases` is the project's own."""
    releases, seeds = list(dict.fromkeys(releases)), list(dict.fromkeys(seeds))
    settings.require_training()
    if kind != Kind.CURVE and len(releases) < 2:
        raise BadInput(_("Choose a second release."))
    if kind == Kind.BENEFIT and len({release.manifest["language"] for release in releases}) > 1:
        raise BadInput(_("The releases must have one language, or their tokens do not compare."))
    release_ids = [release.pk for release in releases]
    if len(list_arms(kind, release_ids, settings)) * len(seeds) > MAX_RUNS_PER_REQUEST:
        raise BadInput(_("Start at most %(limit)s runs at once.") % {"limit": MAX_RUNS_PER_REQUEST})
    for release in releases:
        check_run_settings(release, access.user, [settings])
    metric = LeaderboardSettings.get_for_project(access.project.pk).primary_metric
    # Other data gives a network another vocabulary, so its perplexities do not compare.
    is_available = metric != "perplexity" and (bertscore or not metric.startswith("bert"))
    is_available &= metric != "knowledge_f1" or all(release.manifest["article_text"] for release in releases)
    return access.project.experiments.create(
        job=enqueue_job(PLAN_EXPERIMENT, project=access.project, user=access.user),
        kind=kind,
        release_ids=release_ids,
        settings=asdict(settings),
        seeds=seeds,
        bertscore=bertscore,
        metric=metric if is_available else DEFAULT_PRIMARY_METRIC,
    )


def _iter_token_limits(
    arms: Sequence[Arm], release_ids: Sequence[int], settings: Settings
) -> Iterator[tuple[int, int]]:
    """For each trained arm, its test release and the tokens that it has, within the preset's limit on pairs."""
    max_pairs = LANGUAGE_MODEL_RECIPES[settings.preset].train_pairs if settings.tuning else None
    with extract_releases(release_ids) as directories:
        releases = {release_id: open_release(directory) for release_id, directory in directories.items()}
        for arm in arms:
            if arm.train:
                dialogues = load_training_data(releases[arm.test], [releases[arm.train]]).dialogues
                pair_count = sum(max(len(dialogue["utterances"]) - 1, 0) for dialogue in dialogues)
                share = min(max_pairs / pair_count, 1) if max_pairs else 1
                yield arm.test, max(int(share * count_tokens(dialogues, releases[arm.test].language)), 1)


def start_planned_runs(experiment: Experiment, tracker: Tracker) -> None:
    if experiment.arms:
        return
    settings = Settings(**experiment.settings)
    arms = list_arms(experiment.kind, experiment.release_ids, settings)
    tracker.report(gettext_noop("Reading"))
    limits = list(_iter_token_limits(arms, experiment.release_ids, settings)) if experiment.kind == Kind.BENEFIT else []
    releases = Release.objects.defer("revision_ids").in_bulk(experiment.release_ids)
    user = User.objects.get(pk=experiment.job.created_by_id or 0)
    with tracker.write_transaction():
        experiment.arms = []
        for arm in arms:
            token_limit = min((count for test, count in limits if test == arm.test), default=None)
            changes = {"train_percent": arm.percent, "train_tokens": token_limit} if arm.train else {"tuning": "none"}
            runs = start_runs(
                release=releases[arm.test],
                user=user,
                settings_list=[replace(settings, seed=seed, **changes) for seed in experiment.seeds],
                bertscore=experiment.bertscore,
                train_on=[releases[arm.train]] if arm.train else [],
            )
            experiment.arms.append(arm._asdict() | {"runs": [run.pk for run in runs]})
        experiment.save(update_fields=["arms"])
