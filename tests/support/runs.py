"""Finished runs in the database, created without a worker."""

import json
import tempfile
from pathlib import Path

from duologue.files.storage import extract_stored_directory
from duologue.tracker import Tracker
from modeling.engine.data import open_release
from modeling.engine.run import run_benchmark
from modeling.engine.run_logger import RunLogger
from modeling.engine.settings import UPLOADED, Settings
from modeling.runs.executor import store_run_results
from modeling.runs.releases import extract_releases
from modeling.runs.starting import start_runs


def create_finished_run(release, user, reply, *settings, record=(), **options):
    """Creates a finished run with `settings`, whose reply to each test pair is `reply(pair)`."""
    (run,) = start_runs(release=release, user=user, settings_list=[Settings(*settings, **options)], bertscore=False)
    with (
        extract_stored_directory(release.key) as release_directory,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        replies = list(map(reply, open_release(release_directory).read_pairs("test")))
        output_directory = Path(temporary_directory)
        run_record = run_benchmark(
            release_directory,
            output_directory,
            Settings(UPLOADED),
            logger=RunLogger(),
            bertscore=False,
            replies=replies,
        )
        (output_directory / "run.json").write_text(json.dumps(run_record | dict(record)))
        store_run_results(run, output_directory, Tracker())
    mark_run_done(run, run_record)
    return run


def make_prefix_replier(character_count):
    return lambda pair: pair.reply[:character_count]


def execute_run_inline(run):
    """Runs the engine in this process, where a worker would start another."""
    with (
        extract_releases([run.release_id, *(run.train_on or ())]) as directories,
        tempfile.TemporaryDirectory() as name,
    ):
        train_on = [directories[release_id] for release_id in run.train_on or ()]
        settings = Settings(**run.settings_dict)
        record = run_benchmark(
            directories[run.release_id], Path(name), settings, logger=RunLogger(), bertscore=False, train_on=train_on
        )
        store_run_results(run, Path(name), Tracker())
    mark_run_done(run, record)


def mark_run_done(run, record):
    run.job.state = "done"
    run.job.result = {"run": run.pk, "metrics": record["metrics"]}
    run.job.save()
