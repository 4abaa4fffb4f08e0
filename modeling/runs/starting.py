import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from corpus.models import Release
from duologue.accounts.access import get_administered_projects
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from modeling.engine.settings import CAPABILITIES, Connection, Settings, build_paper_settings
from modeling.jobs import RUN_BENCHMARK
from modeling.models import Run

MAX_RUNS_PER_REQUEST = 100

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def get_train_releases(user: User) -> QuerySet[Release]:
    """The releases that `user` may train and test on."""
    releases = Release.objects.filter(project__in=get_administered_projects(user)).select_related("project")
    return releases.defer("revision_ids", "report").order_by("project", "-number")


def build_settings_grid(
    *, models: Sequence[str], seeds: Sequence[int], twins: bool, preset: str, options_by_model: Mapping[str, Any]
) -> list[Settings]:
    """If `twins` is true, each model that accepts an article gets settings for both values of `with_doc`."""
    settings_list = []
    for seed in seeds:
        for model in models:
            capabilities = CAPABILITIES[model]
            options = options_by_model.get(model, {})
            settings_list.append(Settings(model, False, preset, seed, **options))
            if twins and capabilities.article_input:
                settings_list.append(Settings(model, True, preset, seed, **options))
    return settings_list


def build_paper_table_settings(*, seeds: Sequence[int], preset: str) -> list[Settings]:
    return [settings for seed in seeds for settings in build_paper_settings(preset, seed)]


def check_three_splits(release: Release) -> None:
    if missing_count := release.missing_article_count:
        raise BadInput(
            ngettext(
                "A run needs three splits. Accept a dialogue on %(count)s more article, then make a new release.",
                "A run needs three splits. Accept dialogues on %(count)s more articles, then make a new release.",
                missing_count,
            )
            % {"count": missing_count}
        )


def check_run_settings(release: Release, user: User, settings_list: Sequence[Settings]) -> None:
    check_three_splits(release)
    if len(settings_list) > MAX_RUNS_PER_REQUEST:
        raise BadInput(_("Start at most %(limit)s runs at once.") % {"limit": MAX_RUNS_PER_REQUEST})
    if any(settings.with_doc for settings in settings_list):
        _check_article_texts(release)
    if not user.is_site_admin and any(settings.endpoint for settings in settings_list):
        raise BadInput(_("Only a site admin may name a server's address."))
    checkpoints = [settings.checkpoint for settings in settings_list if settings.tuning]
    if not user.is_site_admin and not all(map(_HUB_NAME.fullmatch, checkpoints)):
        raise BadInput(_("Give a model's name, such as Qwen/Qwen3-1.7B. Only a site admin may name a folder."))


@transaction.atomic
def start_runs(
    *,
    release: Release,
    user: User,
    settings_list: Sequence[Settings],
    bertscore: bool = True,
    train_on: Sequence[Release] = (),
    connection: Connection | None = None,
) -> list[Run]:
    """Creates and enqueues all the runs or none. A deterministic model runs once, regardless of the seed count."""
    settings_list = list(dict.fromkeys(settings_list))
    check_run_settings(release, user, settings_list)
    lock_project(release.project_id)
    active_runs = release.runs.filter(job__state__in=Job.ACTIVE)
    if any(settings.endpoint and active_runs.filter(**asdict(settings)).exists() for settings in settings_list):
        raise BadInput(_("This served run is under way already."))
    training = _describe_training(release, user, train_on)
    for settings in settings_list if training else ():
        settings.require_training()
    return [
        release.runs.create(
            project=release.project,
            job=enqueue_job(RUN_BENCHMARK, project=release.project, user=user, packages=settings.packages),
            bertscore=bertscore,
            connection=asdict(connection or Connection()) if settings.endpoint else None,
            **training,
            **asdict(settings),
        )
        for settings in settings_list
    ]


def _describe_training(release: Release, user: User, train_on: Sequence[Release]) -> dict[str, Any]:
    sources = sorted(set(train_on), key=lambda source: source.pk)
    if sources in ([], [release]):
        return {}
    if not set(sources) <= set(get_train_releases(user)):
        raise BadInput(_("You must be an admin of every project that a run trains on."))
    return {
        "train_on": [source.pk for source in sources],
        "train_label": " + ".join(source.label for source in sources),
    }


def _check_article_texts(release: Release) -> None:
    if not release.manifest["article_text"]:
        raise BadInput(_("With-doc models need the articles' texts. Make a release that includes them."))
    if "similarity" in release.report["not_available"]:
        raise BadInput(
            _(
                "With-doc models need the articles' texts. Import the corpus again with them "
                "(for NaturalConv, the folder of its downloader), then make a new release."
            )
        )
