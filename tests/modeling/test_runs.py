"""Runs on real workers."""

import os
import signal

import psutil
import pytest
from django.core.files.storage import default_storage
from safetensors.torch import load_file

from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from duologue.jobs.models import Job, Worker
from duologue.jobs.runner import run_job
from duologue.jobs.services import request_job_cancellation, requeue_stale_jobs, retry_job
from modeling.engine.settings import Settings
from modeling.runs.starting import start_runs
from tests.corpus.test_releases import build_paired_records, create_test_release
from tests.jobs.test_jobs import expire_job_heartbeats, refresh_job
from tests.support.projects import add_dialogues, create_client
from tests.support.releases import build_distinct_dialogues, run_tiny_benchmark
from tests.support.servers import wait_until


def start_run(cast, corpus_release, *settings, **options):
    settings_list = [Settings(*settings, **options)]
    return start_runs(release=corpus_release, user=cast.admin, settings_list=settings_list, bertscore=False)[0]


@pytest.mark.slow
def test_a_run_resumes_after_a_worker_kill_and_a_cancel_with_the_same_result(live, cast, tmp_path):
    add_dialogues(cast.project, build_distinct_dialogues(1000, utterance_count=8))
    training_run = start_run(
        cast, create_test_release(cast.project, output_directory=tmp_path / "release"), "gru", preset="tiny"
    )
    job = training_run.job
    worker = live.start("worker", "--queue", "gpu")

    def wait_for_a_new_checkpoint():
        previous_key = refresh_job(training_run).resume_key
        wait_until(lambda: refresh_job(training_run).resume_key != previous_key, 90)

    wait_for_a_new_checkpoint()
    assert Worker.filter_alive().get(is_busy=True).name == refresh_job(job).worker and training_run.curve["train"]
    worker.kill()
    worker.wait()
    expire_job_heartbeats()
    requeue_stale_jobs()
    worker = live.start("worker", "--queue", "gpu")
    wait_for_a_new_checkpoint()
    request_job_cancellation(job)
    wait_until(lambda: refresh_job(job).state == "cancelled")
    assert not psutil.Process(worker.pid).children()
    retry_job(job)
    wait_until(lambda: not refresh_job(job).is_active, 120)

    assert (job.state, job.attempt, refresh_job(training_run).log.count("Resuming after step")) == ("done", 3, 2), (
        job.error
    )
    uninterrupted_record = run_tiny_benchmark(tmp_path / "release", tmp_path / "alone", "gru")
    assert training_run.record["metrics"] == uninterrupted_record["metrics"]
    assert training_run.record["training"] == uninterrupted_record["training"]
    with extract_stored_directory(training_run.key) as run_directory:
        assert load_file(run_directory / "model/model.safetensors")
        assert (run_directory / "log.txt").read_text() == training_run.log
    assert len(default_storage.listdir("checkpoints")[1]) <= 1  # the kill may have come between storing and publishing


@pytest.mark.slow
def test_a_killed_engine_is_retried_with_gradient_accumulation_and_a_failure_reports_its_cause(live, cast):
    add_dialogues(cast.project, build_paired_records(range(20)))
    corpus_release = create_test_release(cast.project)
    killed_run = start_run(cast, corpus_release, "gru", preset="tiny")
    failing_run = start_run(cast, corpus_release, "bm25-bert", preset="tiny")
    live.environment["DUOLOGUE_BERT_ZH"] = str(live.home)
    worker = psutil.Process(live.start("worker", "--queue", "gpu").pid)
    wait_until(lambda: refresh_job(killed_run.job).state == "running")
    os.kill(wait_until(worker.children)[0].pid, signal.SIGKILL)
    wait_until(lambda: not refresh_job(failing_run.job).is_active, 120)
    assert refresh_job(killed_run).record["training"]["parts"] == 2
    assert failing_run.job.state == "failed" and f"{live.home} cannot be loaded" in failing_run.job.error


def test_a_queued_run_reports_a_missing_worker_or_package(cast):
    add_dialogues(cast.project, build_paired_records(range(20)))
    job = start_run(cast, create_test_release(cast.project), "gru").job

    def get_job_page():
        return create_client(cast.admin).get(f"/p/{cast.project.pk}/jobs/{job.pk}/").text

    assert "duologue worker --queue gpu" in get_job_page()
    Worker.objects.create(name="bare", queue="gpu", packages=["safetensors"], heartbeat_at=job.created_at)
    assert "No worker for this job has torch." in get_job_page()
    expire_job_heartbeats(packages=["no_such_package"])
    last_heartbeat_at = refresh_job(job).heartbeat_at
    run_job(job.pk)
    requeue_stale_jobs()
    assert (refresh_job(job).state, job.heartbeat_at) == ("queued", last_heartbeat_at)


def test_whole_table_starts_the_papers_models_and_unsuitable_releases_are_rejected(cast):
    add_dialogues(cast.project, build_paired_records(range(4)))
    with pytest.raises(BadInput, match="1 more article,"):
        start_run(cast, create_test_release(cast.project), "bm25")
    add_dialogues(cast.project, build_paired_records(range(20)))
    corpus_release = create_test_release(cast.project)
    release_without_text = create_test_release(cast.project, article_text=False)

    def post_paper_table(selected_release):
        form = {"release": selected_release.pk, "preset": "paper", "seeds": "0， 1", "whole_table": ""}
        return create_client(cast.admin).post(f"/p/{cast.project.pk}/runs/", form)

    assert "Make a release that includes them" in post_paper_table(release_without_text).text
    assert not Job.objects.exists()
    assert post_paper_table(corpus_release).status_code == 302
    assert [queued_run.label for queued_run in corpus_release.runs.filter(seed=0).order_by("id")] == [
        *("Random reply", "BM25", "BM25 + BERT", "GRU", "GRU with doc", "LSTM", "LSTM with doc"),
        *("Transformer", "Transformer with doc"),
    ]
    assert corpus_release.runs.filter(seed=1).count() == 8


@pytest.mark.slow
def test_each_gpu_gets_one_worker(live, monkeypatch, tmp_path):
    """Needs no GPU: a worker only claims the id that `--gpu` passes."""
    first_gpu, second_gpu = (f"test-{os.getpid()}-{number}" for number in range(2))
    live.environment["TMPDIR"] = str(tmp_path)
    first_worker = live.start("worker", "--queue", "gpu", "--gpu", first_gpu, "First")
    wait_until(Worker.objects.exists)
    live.start("worker", "--queue", "gpu", "--gpu", first_gpu, "Standby")
    live.start("worker", "--queue", "gpu", "--gpu", second_gpu, "Second")
    wait_until(Worker.objects.filter(device="Second").exists)
    assert not Worker.objects.filter(device="Standby").exists()
    first_worker.kill()
    assert "torch" in wait_until(Worker.objects.filter(device="Standby").first).packages
