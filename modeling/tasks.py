from typing import Any

from corpus.releases.options import ChatOptions
from corpus.uploads import save_export
from duologue.files.storage import create_scratch_directory, extract_stored_directory
from duologue.jobs.models import Job
from duologue.tracker import Tracker
from modeling import exports
from modeling.engine.data import RELEASE_FILE_NAMES
from modeling.experiments.planning import start_planned_runs
from modeling.models import ModelRater, Run
from modeling.runs.chat import generate_chat_reply
from modeling.runs.errors import translate_engine_errors
from modeling.runs.executor import RunExecutor
from modeling.runs.groups import score_run_groups
from modeling.runs.rescoring import rescore_outdated_runs
from modeling.studies.model_raters import collect_model_ratings


def run_benchmark(job: Job, tracker: Tracker) -> dict[str, Any]:
    run = Run.objects.select_related("release").get(job=job)
    if not run.key:
        RunExecutor(run, job, tracker).execute()
    return {"run": run.pk, "metrics": (run.record or {})["metrics"]}


def chat_reply(job: Job, tracker: Tracker) -> dict[str, Any]:
    return generate_chat_reply(job, tracker)


@translate_engine_errors()
def export_release(job: Job, tracker: Tracker) -> dict[str, Any]:
    parameters = job.parameters
    release = job.project.releases.get(pk=parameters["release_id"])
    format_name, options = parameters["format_name"], ChatOptions(**parameters["chat"])
    with (
        extract_stored_directory(release.key, RELEASE_FILE_NAMES) as directory,
        create_scratch_directory() as output_directory,
    ):
        result = exports.export_release(
            directory, output_directory, format_name=format_name, options=options, tracker=tracker
        )
        filename = release.filename.replace(".zip", f"-{format_name}.zip")
        return result | {"export": save_export(job.project, output_directory, filename).pk}


export_windows = export_release


def score_groups(job: Job, tracker: Tracker) -> dict[str, Any]:
    run = job.project.runs.get(pk=job.parameters["run_id"])
    return {"run": run.pk, "groups": score_run_groups(run, job.parameters["group_by"])}


@translate_engine_errors()
def plan_experiment(job: Job, tracker: Tracker) -> dict[str, Any]:
    experiment = job.project.experiments.get(job=job)
    start_planned_runs(experiment, tracker)
    return {"experiment": experiment.pk}


@translate_engine_errors()
def rate_with_model(job: Job, tracker: Tracker) -> dict[str, Any]:
    rater = ModelRater.objects.get(job=job)
    collect_model_ratings(rater, tracker)
    return {"study": rater.study_id}


def rescore_runs(job: Job, tracker: Tracker) -> dict[str, Any]:
    release = job.project.releases.get(pk=job.parameters["release_id"])
    rescore_outdated_runs(release, tracker)
    return {"release": release.number}
