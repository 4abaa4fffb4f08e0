import json
import subprocess
import sys
import time
from collections import Counter

import pytest

from duologue.errors import BadInput
from duologue.jobs.services import request_job_cancellation
from modeling.engine import client
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.settings import Settings
from modeling.runs.chat import send_chat_message
from modeling.runs.starting import start_runs
from tests.corpus.test_releases import create_test_release
from tests.support.data import SCENARIO, build_dialogue_record
from tests.support.forms import RenderedForm
from tests.support.model_server import build_answer, build_failure, serve_model
from tests.support.projects import add_dialogues, create_client
from tests.support.releases import build_distinct_dialogues, read_reply_rows
from tests.support.servers import find_free_port, wait_until
from tests.support.site import run_job_inline

KEY = "sk-secret-123"
PAIR_COUNT = 20  # in the test split of `release`


@pytest.fixture
def server():
    with serve_model() as model_server:
        yield model_server


@pytest.fixture
def run_served(cli, server, tmp_path):
    write_release(tmp_path / "release", build_distinct_dialogues(8), held_out=3)

    def run(*options):
        arguments = ["--model", "served", "--endpoint", server.url, "--checkpoint", "my-model", "--no-bertscore"]
        return cli.run("benchmark", "run", "release", *arguments, "--out", "run", "--json", *options)

    return run


def test_prompts_have_the_scenario_and_whole_history_and_odd_answers_are_counted(run_served, server, tmp_path, cli):
    answers = [
        build_answer("<think>想一想</think>\n乙：你好\n甲：再见"),
        build_answer("好啊", reasoning_content="不算"),
        build_answer("<think>没想完", "length"),
        build_answer(None, refusal="I cannot"),
        None,
        build_answer([{"type": "thinking"}, {"type": "text", "text": "分段"}]),
    ]

    def respond(request):
        if request["number"] >= 4 and request["prompt"] == server.requests[4]["prompt"]:
            return build_failure(400, "context too long")
        return answers[request["number"]] if request["number"] < 6 else build_answer("嗯")

    server.respond = respond
    completed = run_served("--concurrency", 1, "--with-doc")
    assert "Sending 15 requests" in completed.stderr and "context too long" in completed.stderr
    assert [row["reply"] for row in read_reply_rows(tmp_path / "run")][:7] == ["你好", "好啊", "", "", "", "分段", "嗯"]
    expected_usage = {
        "requests": 15,
        "prompt_tokens": 140,
        "completion_tokens": 28,
        "truncated": 1,
        "refused": 2,
        "empty": 3,
    }
    assert json.loads(completed.stdout)["usage"] == expected_usage
    context = json.loads(cli.run("benchmark", "contexts", "release").stdout.splitlines()[4])
    assert (context["scenario"], len(context["context"])) == (SCENARIO, 3)
    assert [row["by_replier"] for row in context["history"]] == [False, True, False, True, False]
    expected_parts = [
        SCENARIO,
        context["article"],
        *(("甲：", "乙：")[row["by_replier"]] + row["text"] for row in context["history"]),
    ]
    assert all(part in server.requests[4]["prompt"] for part in expected_parts)


def test_concurrency_is_bounded_and_faults_are_retried_after_the_servers_delay(run_served, server):
    times = {}

    def respond(request):
        times.setdefault(request["prompt"], []).append(time.monotonic())
        time.sleep(0.03)
        faults = {1: build_failure(429, headers={"Retry-After": "1.2"}), 2: build_failure(503), 3: None}
        return faults.get(request["number"], build_answer("好"))

    server.respond = respond
    assert json.loads(run_served("--concurrency", 3).stdout)["usage"]["empty"] == 0
    first_time, retry_time = times[server.requests[1]["prompt"]]
    assert (len(server.requests), server.max_active_count) == (18, 3) and retry_time - first_time >= 1.2


def test_a_resumed_run_asks_only_for_what_it_lacks(run_served, server, tmp_path):
    answered = Counter()

    def respond(request):
        if request["number"] == 6:
            return build_failure(402, "out of credit")
        time.sleep(0.05)  # in flight when the other fails
        answered[request["prompt"]] += 1
        return build_answer("好")

    server.respond = respond
    assert "out of credit" in run_served().stderr and 0 < len(answered) < 15
    with (tmp_path / "run/completions.jsonl").open("ab") as file:
        file.write(b'\n["cut off')
    assert "other settings" in run_served("--with-doc").stderr
    assert json.loads(run_served("--concurrency", 2).stdout)["usage"]["prompt_tokens"] == 150
    assert list(answered.values()) == 15 * [1] and not (tmp_path / "run/completions.jsonl").exists()


@pytest.mark.parametrize(
    ("response", "options", "expected", "request_count"),
    [
        (
            build_failure(401, f"Incorrect key {KEY}"),
            [],
            "refused the key in the environment variable DUOLOGUE_MODEL_KEY: HTTP 401 Incorrect key ***",
            1,
        ),
        (build_failure(404, "no such model"), [], "lacks the model my-model", 1),
        (build_failure(400, "bad template"), [], "bad template", 2),
        (build_failure(307, headers={"Location": "/elsewhere"}), [], "HTTP 307 /elsewhere", 1),
        ((200, b"<html>Welcome</html>"), [], "no chat completion in '<html>", 1),
        ((200, 3_000_000 * b" "), [], "over 2,000,000 bytes", 1),
        (None, ["--checkpoint", "typo"], "has no model typo. It serves my-model.", 0),
        (None, ["--key-variable", "OPENAI_API_KEY"], "begins with DUOLOGUE_MODEL_KEY", 0),
        (None, ["--key-variable", "DUOLOGUE_MODEL_KEY_B"], "DUOLOGUE_MODEL_KEY_B is not set", 0),
        (None, ["--endpoint", "http://me:pw@127.0.0.1/v1"], "no password", 0),
        (None, ["--train-percent", "50"], "not trained", 0),
    ],
    ids=range(11),
)
def test_a_wrong_setting_fails_at_once_with_its_cause(
    run_served, server, monkeypatch, response, options, expected, request_count
):
    monkeypatch.setenv("DUOLOGUE_MODEL_KEY", KEY)
    server.respond = lambda request: response
    completed = run_served(*options)
    assert (completed.returncode, len(server.requests)) == (2, request_count)
    assert expected in completed.stderr and KEY not in completed.stderr


def test_a_wrong_address_fails_without_retries_and_a_silent_server_times_out(run_served, server, monkeypatch):
    monkeypatch.setattr(client, "MAX_RETRIES", 10**6)
    assert "cannot be reached" in run_served("--endpoint", f"http://127.0.0.1:{find_free_port()}/v1").stderr
    assert "/v1" in run_served("--endpoint", server.url.removesuffix("/v1")).stderr.partition("lacks a part")[2]
    monkeypatch.setattr(client, "MAX_RETRIES", 0)
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.2)
    server.respond = lambda request: time.sleep(1)
    assert "timed out" in run_served().stderr


def test_rejected_prompts_are_told_from_a_server_that_rejects_everything(run_served, server):
    def respond(request):
        is_too_long = len(request["prompt"]) > 20 and "乙：" not in request["prompt"].removesuffix(
            "乙："
        )  # first replies
        return build_failure(400, "no credit") if is_too_long or 8 < request["number"] < limit else build_answer("好")

    server.respond, limit = respond, 10**6
    assert "no credit" in run_served().stderr
    limit = 0
    assert json.loads(run_served().stdout)["usage"] | {"requests": 0} == {
        "requests": 0,
        "prompt_tokens": 120,
        "completion_tokens": 24,
        "truncated": 0,
        "refused": 3,
        "empty": 3,
    }


def test_personal_data_in_an_article_is_masked_before_it_is_sent(cli, server, tmp_path):
    write_release(tmp_path / "own", 3 * [build_dialogue_record(0, {"text": "报名电话13800138000。"}, ["问", "答"])], 1)
    options = ["--endpoint", server.url, "--checkpoint", "my-model", "--with-doc", "--no-bertscore", "--out", "run"]
    cli.json("benchmark", "run", "own", "--model", "served", *options)
    assert "报名电话***。" in server.requests[0]["prompt"]


def test_only_the_named_key_is_sent_and_none_is_stored(run_served, server, monkeypatch, tmp_path):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-host")
    run_served("--out", "without")
    assert not any(
        "for-another-host" in str(request["headers"]) or request["headers"]["Authorization"]
        for request in server.requests
    )
    monkeypatch.setenv("DUOLOGUE_MODEL_KEY_LAB", KEY)
    run_served("--key-variable", "DUOLOGUE_MODEL_KEY_LAB")
    assert server.requests[-1]["headers"]["Authorization"] == f"Bearer {KEY}"
    assert not any(KEY in path.read_text() for path in (tmp_path / "run").iterdir())


def test_parameters_that_a_reasoning_model_refuses_are_replaced(run_served, server):
    def respond(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request]
        return build_failure(400, param=refused[0], code="unsupported_parameter") if refused else build_answer("好")

    server.respond = respond
    assert run_served("--max-tokens", 77).returncode == 0
    assert (len(server.requests), server.requests[-1]["max_completion_tokens"]) == (17, 77)


@pytest.mark.slow
def test_a_served_run_needs_no_pytorch(run_served, server, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from modeling.engine.__main__ import main; main()"
    options = ["--model=served", f"--endpoint={server.url}", "--checkpoint=my-model", "--out=run"]
    process = subprocess.run(
        [sys.executable, "-c", code, "release", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert json.loads(process.stdout)["metrics"]["f1"] > 0


@pytest.fixture
def release(cast):
    add_dialogues(cast.project, build_distinct_dialogues(16))
    return create_test_release(cast.project, held_out_percent=25)


@pytest.mark.slow
def test_a_site_admin_confirms_the_request_count_and_a_cancelled_run_pays_once(live, release, cast, server):
    with pytest.raises(BadInput, match="Only a site admin"):
        start_runs(
            release=release, user=cast.admin, settings_list=[Settings("served", checkpoint="a", endpoint=server.url)]
        )
    cast.admin.is_site_admin = True
    cast.admin.save()
    web = create_client(cast.admin)
    fields = {"models": "served", "endpoint": server.url, "served_model": "my-model", "concurrency": 1, "bertscore": ""}
    response = RenderedForm(web.get(f"/p/{cast.project.pk}/runs/"), "seeds").submit(**fields)
    assert f"up to {PAIR_COUNT} requests" in response.text and not cast.project.runs.exists()
    RenderedForm(response, "seeds").submit()
    assert "under way already" in RenderedForm(response, "seeds").submit().text
    run = cast.project.runs.get()
    server.respond = lambda request: (request["number"] == 5 and time.sleep(5)) or build_answer("好")
    live.start("worker", "--queue", "gpu")

    def has_state(state):
        run.job.refresh_from_db()
        return run.job.state == state

    wait_until(lambda: len(server.requests) == 6, 90)
    request_job_cancellation(run.job)
    wait_until(lambda: has_state("cancelled") and cast.project.runs.get().resume_key)
    web.post(f"/p/{cast.project.pk}/runs/{run.pk}/resume/")
    wait_until(lambda: has_state("done"), 90)
    assert len(server.requests) == PAIR_COUNT
    assert "Tokens sent: 200" in web.get(f"/p/{cast.project.pk}/jobs/{run.job_id}/").text

    run.refresh_from_db()
    job = send_chat_message(
        run=run, user=cast.admin, article=cast.project.articles.first(), previous_job=None, text="打13800138000"
    )
    assert run_job_inline(job).result["reply"] == "好" and "甲：打***" in server.requests[-1]["prompt"]
