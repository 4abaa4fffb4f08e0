from typing import Any

from django.utils.translation import gettext_noop

from corpus import import_undo
from corpus.articles import importing, refilter
from corpus.articles.decisions import decide_many_articles
from corpus.articles.parsing import ImportOptions
from corpus.articles.settings import save_article_changes
from corpus.articles.training import TrainingSample
from corpus.dialogues import importing as corpus_importing
from corpus.dialogues.grounding import ground_project, queue_grounding
from corpus.models import ArticleSettings, DatasetCard
from corpus.releases import building, exporting, publishing
from corpus.releases.options import ReleaseOptions
from corpus.reports import report_cache
from corpus.search import indexing
from corpus.uploads import get_upload_sources, save_export
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.models import User
from duologue.files.storage import create_scratch_directory, extract_stored_directory
from duologue.jobs.models import Job
from duologue.tracker import Tracker


def import_articles(job: Job, tracker: Tracker) -> dict[str, Any]:
    sources = get_upload_sources(job.project.uploads.get(pk=job.parameters["upload_id"]))
    options = ImportOptions(**job.parameters["options"])
    return importing.import_articles(project=job.project, sources=sources, options=options, tracker=tracker, job=job)


def import_corpus(job: Job, tracker: Tracker) -> dict[str, Any]:
    sources = get_upload_sources(job.project.uploads.get(pk=job.parameters["upload_id"]))
    options = corpus_importing.CorpusOptions(**job.parameters["options"])
    result = corpus_importing.import_corpus(
        project=job.project, sources=sources, options=options, tracker=tracker, job=job
    )
    queue_grounding()
    return result


def undo_import(job: Job, tracker: Tracker) -> dict[str, Any]:
    record = job.project.imports.get(pk=job.parameters["import_id"])
    return import_undo.undo_import(record=record, actor=job.created_by, tracker=tracker)


def decide_articles(job: Job, tracker: Tracker) -> dict[str, Any]:
    user = User.objects.get(pk=job.created_by_id or 0)
    return {"counts": decide_many_articles(project=job.project, user=user, tracker=tracker, **job.parameters)}


def preview_filter(job: Job, tracker: Tracker) -> dict[str, Any]:
    return refilter.refilter_articles(
        ArticleSettings.get_for_project(job.project).apply_changes(job.parameters["changes"]), tracker, apply=False
    )


def apply_filter(job: Job, tracker: Tracker) -> dict[str, Any]:
    with tracker.write_transaction():
        settings = save_article_changes(
            job.project, job.parameters["changes"], job.created_by, job.parameters.get("version")
        )
    return refilter.refilter_articles(settings, tracker, apply=True)


def guess_again(job: Job, tracker: Tracker) -> dict[str, Any]:
    settings = ArticleSettings.get_for_project(job.project)
    return refilter.reclassify_held_articles(settings, TrainingSample(settings).train(), tracker)


def count_dialogues(job: Job, tracker: Tracker) -> dict[str, Any]:
    release = job.project.releases.filter(pk=job.parameters["release_id"]).first()
    subset = job.project.subsets.filter(pk=job.parameters.get("subset_id", 0)).first()
    return report_cache.run_counting_job(report_cache.ReportScope(job.project, release, subset), tracker)


def ground_dialogues(job: Job, tracker: Tracker) -> dict[str, Any]:
    return {"dialogues": ground_project(job.project, tracker)}


def index_texts(job: Job, tracker: Tracker) -> dict[str, Any]:
    return {"texts": indexing.index_texts(job.project, tracker)}


def create_release(job: Job, tracker: Tracker) -> dict[str, Any]:
    release = job.project.releases.filter(job=job).first() or building.create_release(
        project=job.project, options=ReleaseOptions(**job.parameters), tracker=tracker, job=job
    )
    return {"release": release.pk, "number": release.number, "splits": release.manifest["splits"]}


def export_dialogues(job: Job, tracker: Tracker) -> dict[str, Any]:
    with create_scratch_directory() as directory:
        count = exporting.export_dialogues(job.project, job.parameters["dialogue_ids"], directory, tracker)
        return {"dialogues": count, "export": save_export(job.project, directory, "dialogues.zip").pk}


def publish_release(job: Job, tracker: Tracker) -> dict[str, Any]:
    parameters = job.parameters
    release = job.project.releases.get(pk=parameters["release_id"])
    tracker.report(gettext_noop("Storing"))
    with extract_stored_directory(release.key) as directory:
        result = publishing.publish_releases(
            {publishing.get_config_name(parameters["config"] or job.project.name): directory},
            repo_id=parameters["repo_id"],
            is_public=parameters["public"],
            sections=DatasetCard.get_for_project(job.project_id),
        )
    details = {"release": release.number, "private": result["private"]}
    record_audit_entry(job.project_id, job.created_by, Action.PUBLISHED, result["repo_id"], **details)
    return result
