"""Scores that cannot mislead: words for English, the controls, the primary metric and perplexity."""

import json
import math

import pytest
from django.core.files.storage import default_storage

from duologue.accounts.credentials import issue_token
from modeling.engine.data import open_release
from modeling.engine.metrics import WITHOUT_CONTROLS
from modeling.engine.models import build_model
from modeling.engine.run_context import RunContext
from modeling.engine.selftest.fixtures import generate_colour_dialogues, write_release
from modeling.engine.settings import Settings
from modeling.engine.statistics import compare_runs
from modeling.leaderboard.boards import build_leaderboards
from modeling.runs import rescoring
from tests.corpus.test_releases import create_test_release
from tests.modeling.test_engine import compute_metrics
from tests.support.data import build_dialogue_record
from tests.support.projects import add_dialogues, create_client
from tests.support.releases import read_reply_rows, run_tiny_benchmark
from tests.support.runs import create_finished_run
from tests.support.site import run_job_inline

GIBBERISH = "eeeeetttttaaaaoooo iiiinnnssshhhrr lldumywcgfbpvk."
COMMON_REPLY = "I think it is a great movie."


def build_english_records(count=24):
    def get_texts(number):
        return [f"Have you seen film{number} yet?", COMMON_REPLY, f"Really, actor{number} stars in it!", COMMON_REPLY]

    return [build_dialogue_record(number, texts=get_texts(number)) for number in range(count)]


@pytest.fixture
def english_release(cast):
    add_dialogues(cast.project, build_english_records())
    return create_test_release(cast.project, held_out_percent=25)


def test_english_f1_counts_lower_case_words_without_punctuation():
    assert compute_metrics([GIBBERISH], ["I liked the movie, and its soundtrack."])["f1"] == 0
    assert compute_metrics(["The MOVIE, the movie!"], ["I liked the movie."])["f1"] == 50
    assert compute_metrics(["好，好"], ["你好，"], "zh")["f1"] == pytest.approx(200 * 2 / 6)


def test_a_run_records_the_scores_that_the_controls_get_as_runs(tmp_path):
    release = write_release(tmp_path / "release", build_english_records(), held_out=6, language="en")
    records = {model: run_tiny_benchmark(release, tmp_path / model, model) for model in ("random", "constant", "echo")}
    assert records["random"]["controls"] == {
        model: records[model]["metrics"] | dict.fromkeys(WITHOUT_CONTROLS) for model in ("constant", "echo")
    }
    assert {row["reply"] for row in read_reply_rows(tmp_path / "constant")} == {COMMON_REPLY}
    assert all(row["reply"] == row["context"][-1] for row in read_reply_rows(tmp_path / "echo"))
    assert records["random"]["signature"].endswith("f1:words")
    verdicts = [compare_runs(tmp_path / model, tmp_path / "echo")["f1"]["verdict"] for model in ("random", "constant")]
    assert verdicts == ["below_control", "better"]


def test_edited_replies_are_scored_again(tmp_path):
    release = write_release(tmp_path / "release", build_english_records(), held_out=6, language="en")
    f1 = [run_tiny_benchmark(release, tmp_path / name, "echo")["metrics"]["f1"] for name in "ab"][1]
    rows = [json.dumps(row | {"reply": row["gold"]}) for row in read_reply_rows(tmp_path / "a")]
    (tmp_path / "a/replies.jsonl").write_text("\n".join(rows))
    assert compare_runs(tmp_path / "a", tmp_path / "b")["f1"]["difference"] == pytest.approx(100 - f1)


def test_no_verdict_is_better_below_a_control_and_the_admin_chooses_the_metric(cast, english_release):
    create_finished_run(english_release, cast.admin, lambda pair: "no no", "gru")
    create_finished_run(
        english_release, cast.admin, lambda pair: f"movie {pair.dialogue_id}x{pair.position}", "gru", True
    )
    (board,) = build_leaderboards(english_release)
    assert [row["model"] for row in board["rows"] if row["is_control"]] == ["constant", "echo"]
    assert board["twins"][0]["differences"]["f1"]["p_value"] < 0.001
    assert (board["primary_metric"], board["twins"][0]["verdict"]) == ("f1", "below_control")
    client = create_client(cast.admin)
    page = client.post(f"/p/{cast.project.pk}/leaderboard/", {"primary_metric": "distinct2"}, follow=True).text
    assert "all models, by DIST-2" in page and build_leaderboards(english_release)[0]["twins"][0]["verdict"] == "better"
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.admin, name='test')}"
    url = f"/api/v1/projects/{cast.project.pk}/leaderboards/settings/"
    statuses = [client.post(url, {"primary_metric": name}, "application/json").status_code for name in ("bert_f", "x")]
    assert statuses == [200, 400] and build_leaderboards(english_release)[0]["twins"][0]["verdict"] == "unclear"


def test_a_stored_english_run_is_scored_again_from_its_replies(cast, english_release):
    run = create_finished_run(english_release, cast.admin, lambda pair: GIBBERISH, "gru")
    expected_record = run.record
    old_record = {key: value for key, value in run.record.items() if key != "controls"}
    old_record |= {"metrics": run.record["metrics"] | {"f1": 57.5}, "signature": "words:13a|f1:characters"}
    english_release.runs.update(record=old_record, control_tallies=None, tallies=b"")
    (board,) = build_leaderboards(english_release)
    assert [(row["model"], row["scores"]["f1"]["mean"] > 0) for row in board["rows"]][::2] == [
        ("constant", True),
        ("gru", False),
    ]
    run.refresh_from_db()
    assert run.record == expected_record and run.job.result["metrics"]["f1"] == 0


def test_many_outdated_replies_are_scored_by_one_job(cast, english_release, monkeypatch):
    monkeypatch.setattr(rescoring, "MAX_RESCORED_PER_REQUEST", 0)
    create_finished_run(english_release, cast.admin, lambda pair: "no", "lstm")
    english_release.runs.update(control_tallies=None)
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/leaderboard/"
    rescoring.queue_rescoring()
    assert "being scored again" in client.get(url).text
    job = cast.project.jobs.get(kind="rescore_runs")
    run_job_inline(job)
    assert "LSTM" in client.get(url).text and "?release=1" in client.get(f"/p/{cast.project.pk}/jobs/{job.pk}/").text


def test_a_run_that_cannot_be_scored_again_is_named_and_hides_no_other(cast, english_release):
    runs = [create_finished_run(english_release, cast.admin, lambda pair: "no", model) for model in ("gru", "lstm")]
    english_release.runs.update(control_tallies=None)
    default_storage.delete(runs[0].replies_key)
    page = create_client(cast.admin).get(f"/p/{cast.project.pk}/leaderboard/").text
    assert "Some runs are not shown" in page and "LSTM" in page and "GRU" not in page


def test_the_copy_model_copies_unseen_characters_and_reports_perplexity(tmp_path):
    records = generate_colour_dialogues(700)
    for index, record in enumerate(records):  # each colour is a character that no other dialogue has
        colour = record["utterances"][1]["text"]
        record["utterances"][1]["text"] = new_colour = f"{chr(0x6000 + index)}色"
        record["article"]["text"] = record["article"]["text"].replace(colour, new_colour)
    release = write_release(tmp_path / "release", records, held_out=20)
    with_doc, twin = (
        run_tiny_benchmark(release, tmp_path / str(flag), "copy", with_doc=flag) for flag in (True, False)
    )
    assert with_doc["metrics"]["f1"] > 95 and twin["metrics"]["f1"] < 70
    assert with_doc["training"]["parameters"] == twin["training"]["parameters"]
    run_context = RunContext(open_release(release), Settings("copy", True, "tiny"), tmp_path / "True")
    pairs = run_context.release.read_pairs("test")
    assert build_model(run_context)(pairs, beam=3) == [row["reply"] for row in read_reply_rows(tmp_path / "True")]
    loss, token_count = run_context.compute_loss(pairs)
    assert token_count == 3 * 20 and with_doc["metrics"]["perplexity"] == pytest.approx(
        math.exp(loss / token_count), 1e-4
    )
