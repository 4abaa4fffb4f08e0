"""Chat with a finished run. Each message is a job whose parameters hold the history; the worker caches the model."""

import gc
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.models import Article
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.files import storage
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job, request_job_cancellation
from duologue.text.personal_data import mask_personal_data
from duologue.tracker import Tracker
from modeling.engine.data import MAX_CONTEXT_UTTERANCES, Pair, open_release, open_train_releases
from modeling.engine.memory import report_out_of_memory
from modeling.engine.models import ReplyFunction, build_model
from modeling.engine.run_context import RunContext
from modeling.engine.settings import Settings
from modeling.jobs import CHAT_REPLY
from modeling.models import Run
from modeling.runs.errors import translate_engine_errors
from modeling.runs.releases import extract_releases

MAX_UTTERANCES = 200

_model_cache: dict[str, tuple[RunContext, ReplyFunction]] = {}  # by the run's storage key, with at most one entry


def get_chat_history(job: Job | None) -> list[str]:
    """Returns the user's and the model's utterances, alternating, including the reply of `job` if it has one."""
    if job is None:
        return []
    replies = [job.result["reply"]] if job.result else []
    return job.parameters["talk"] + replies


def send_chat_message(*, run: Run, user: User, article: Article, previous_job: Job | None, text: str) -> Job:
    """Enqueues a job that replies to `text`. If the previous message has no reply yet, both are one turn."""
    history = get_chat_history(previous_job)
    if len(history) >= MAX_UTTERANCES:
        raise BadInput(_("This chat is full. Start a new one."))
    if previous_job and len(history) % 2:
        request_job_cancellation(previous_job)
        text = f"{history.pop()}\n{text}"
    parameters = {"run_id": run.pk, "article_id": article.pk, "talk": [*history, text]}
    packages = Settings(**run.settings_dict).packages
    return enqueue_job(CHAT_REPLY, project=run.project, user=user, packages=packages, **parameters)


@translate_engine_errors()
def generate_chat_reply(job: Job, tracker: Tracker) -> dict[str, Any]:
    run = Run.objects.for_lists().get(pk=job.parameters["run_id"])
    history = job.parameters["talk"]
    if run.key not in _model_cache:
        tracker.report(gettext_noop("Loading the model"))
        _load_model(run)
    run_context, replier = _model_cache[run.key]
    if run_context.settings.endpoint:
        history = list(map(mask_personal_data, history))
    article = job.project.articles.get(pk=job.parameters["article_id"])
    earlier, context = history[:-MAX_CONTEXT_UTTERANCES], history[-MAX_CONTEXT_UTTERANCES:]
    raw_pair = Pair("", len(history), "", context, "", article.text.strip(), earlier=earlier)
    (pair,) = run_context.prepare_pairs([raw_pair])
    with storage.create_scratch_directory() as run_context.output_directory:  # a served model saves its answer there
        return {"reply": replier([pair])[0].replace("\0", ""), "sentence": pair.sentence}


def _load_model(run: Run) -> None:
    _model_cache.clear()
    gc.collect()
    with (
        extract_releases([run.release_id, *(run.train_on or ())]) as directories,
        storage.extract_stored_directory(run.key) as run_directory,
        report_out_of_memory(),
    ):
        release = open_release(directories[run.release_id])
        train_on = open_train_releases(release, [directories[release_id] for release_id in run.train_on or ()])
        settings = Settings(**run.settings_dict)
        run_context = RunContext(release, settings, run_directory, train_on=train_on, connection=run.get_connection())
        _model_cache[run.key] = run_context, build_model(run_context)
