import csv
import io
import json

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from openpyxl import Workbook

from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from modeling.engine.data import Pair
from modeling.engine.settings import Settings
from modeling.leaderboard.boards import build_leaderboards
from modeling.reply_files import read_ordered_replies
from modeling.runs.starting import start_runs
from tests.corpus.test_releases import create_test_release
from tests.support.data import encode_json_lines
from tests.support.projects import add_dialogues, create_client
from tests.support.releases import build_distinct_dialogues
from tests.support.runs import create_finished_run, make_prefix_replier
from tests.support.site import run_job_inline


@pytest.fixture
def corpus_release(cast, tmp_path):
    add_dialogues(cast.project, build_distinct_dialogues(40))
    return create_test_release(cast.project, held_out_percent=25, output_directory=tmp_path / "release")


def test_rows_aggregate_seeds_and_each_with_doc_comparison_has_a_verdict(cast, corpus_release):
    def add_run(reply, *settings, **options):
        return create_finished_run(corpus_release, cast.admin, reply, *settings, **options)

    add_run(make_prefix_replier(1), "gru", seed=0)  # superseded by the run with the same seed below
    baseline_runs = [add_run(make_prefix_replier(3 + seed % 2), "gru", seed=seed) for seed in range(3)]
    for seed in range(2):
        add_run(make_prefix_replier(99), "gru", True, seed=seed)
    add_run(make_prefix_replier(99), "gru", True, preset="tiny")  # has no baseline without the article
    for model, prefix_length in (("lstm", 1), ("transformer", 8)):
        add_run(make_prefix_replier(8), model)
        add_run(make_prefix_replier(prefix_length), model, True)

    (board,) = build_leaderboards(corpus_release)
    assert [(twin["with"]["label"], twin["seeds"], twin["verdict"]) for twin in board["twins"]] == [
        ("GRU with doc", [0, 1], "better"),
        ("LSTM with doc", [0], "worse"),
        ("Transformer with doc", [0], "unclear"),
    ]
    assert [(row["preset"], row["scores"]["f1"]["mean"]) for row in board["rows"][:2]] == [
        ("small", 100),
        ("tiny", 100),
    ]
    f1 = board["twins"][0]["without"]["scores"]["f1"]
    f1_scores = [run.record["metrics"]["f1"] for run in baseline_runs]
    assert (f1["mean"], f1["spread"]) == pytest.approx((sum(f1_scores) / 3, abs(f1_scores[0] - f1_scores[1]) / 3**0.5))
    assert f1["low"] < f1["mean"] < f1["high"]


def test_other_releases_and_signatures_are_never_ranked_together(cast, corpus_release):
    create_finished_run(corpus_release, cast.admin, make_prefix_replier(2), "gru")
    create_finished_run(
        corpus_release, cast.admin, make_prefix_replier(9), "gru", True, record={"signature": "words:newer"}
    )
    create_finished_run(create_test_release(cast.project), cast.admin, make_prefix_replier(9), "lstm")
    assert [
        ([row["label"] for row in board["rows"] if not row["is_control"]], board["twins"])
        for board in build_leaderboards(corpus_release)
    ] == [(["GRU with doc"], []), (["GRU"], [])]


def test_runs_stored_with_different_tally_columns_keep_their_available_scores(cast, corpus_release):
    run = create_finished_run(corpus_release, cast.admin, make_prefix_replier(5), "gru")
    expected = build_leaderboards(corpus_release)[0]["rows"][0]["scores"]
    columns = dict(
        zip(run.tally_columns, np.frombuffer(run.tallies).reshape(-1, len(run.tally_columns)).T, strict=True)
    )
    del columns["types_2"]
    columns = {"of_a_later_version": columns["pairs"], **columns}
    tallies = np.column_stack([*columns.values()]).tobytes()
    corpus_release.runs.update(key="other", tallies=tallies, control_tallies=2 * tallies, tally_columns=[*columns])
    actual = build_leaderboards(corpus_release)[0]["rows"][0]["scores"]
    assert actual.pop("distinct2")["mean"] is None and expected.pop("distinct2")["mean"] and actual == expected


def test_uploaded_replies_score_the_same_by_page_api_and_cli(cli, cast, corpus_release, tmp_path):
    client = create_client(cast.admin)
    project_url = f"/p/{cast.project.pk}"
    contexts = client.get(f"{project_url}/releases/{corpus_release.pk}/contexts/").text
    assert cli.run("benchmark", "contexts", "release").stdout == contexts
    rows = [{"id": row["id"], "reply": row["context"][-1]} for row in map(json.loads, contexts.splitlines())][::-1]

    def post_replies(url, content, **fields):
        return client.post(url, {"system": "=鹦鹉_<b>%", "file": SimpleUploadedFile("r.jsonl", content), **fields})

    error_page = post_replies(
        f"{project_url}/releases/{corpus_release.pk}/upload/",
        encode_json_lines([*rows[1:], {"id": "x#1", "reply": ""}]),
    ).text
    assert f"Missing: {rows[0]['id']}. Not in the test split: x#1." in error_page and not corpus_release.runs.exists()
    assert (
        post_replies(f"{project_url}/releases/{corpus_release.pk}/upload/", encode_json_lines(rows)).status_code == 302
    )
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.admin, name='t')}"
    api_url = f"/api/v1/projects/{cast.project.pk}/leaderboards/{corpus_release.pk}"
    assert post_replies(f"{api_url}/replies/", encode_json_lines(rows), bertscore=False).status_code == 202
    (tmp_path / "r.jsonl").write_bytes(encode_json_lines(rows))
    record = cli.json("benchmark", "submit", "release", "r.jsonl", "--system", "a", "--no-bertscore", "--out", "run")
    assert [run_job_inline(run.job).result["metrics"] for run in corpus_release.runs.all()] == [record["metrics"]] * 2

    board_rows = client.get(f"{api_url}/").json()["boards"][0]["rows"]
    assert [row["scores"]["f1"]["mean"] for row in board_rows if row["model"] != "constant"] == [
        record["metrics"]["f1"]
    ] * 3
    exports = {
        export_format: client.get(f"{project_url}/leaderboard/", {"format": export_format}).text
        for export_format in ("", "csv", "markdown", "latex")
    }
    assert "=鹦鹉_&lt;b&gt;% (unverified)" in exports[""] and "'=鹦鹉_<b>% (unverified)" in exports["csv"]
    assert r"=鹦鹉\_\<b\>%" in exports["markdown"] and r"=鹦鹉\_\textless{}b\textgreater{}\%" in exports["latex"]


TEST_PAIRS = [Pair("d1", position, "a", [], "") for position in (1, 2, 3)]
ROWS = [("d1#2", '他说："好, 走吧"'), ("d1#1", "2008"), ("d1#3", "")]


def build_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def build_xlsx():
    workbook = Workbook()
    for row in [("编号", "回复"), *((pair_id, int(text) if text.isdigit() else text) for pair_id, text in ROWS)]:
        workbook.active.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", build_csv([("我的系统",), (), ("ID", "Reply"), *ROWS], delimiter=";").encode("gbk")),
        ("r.txt", build_csv([("id", "response"), *ROWS], delimiter="\t").encode("utf-16")),
        (
            "r.json",
            json.dumps([{"id": pair_id, "reply": text} for pair_id, text in ROWS], indent=1).encode("utf-8-sig"),
        ),
        ("r.xlsx", build_xlsx()),
    ],
)
def test_replies_are_read_in_common_formats_and_encodings(name, content):
    assert read_ordered_replies(build_memory_source(name, content), TEST_PAIRS) == ["2008", '他说："好, 走吧"', ""]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("r.csv", "id,reply\nd1#1,a\nd1#2,b\nd1#3,c\nd1#3,d", "Given twice: d1#3"),
        ("r.csv", "id,reply\nd1#1,yes, please", "r.csv:2: The row has more cells"),
        ("r.csv", "d1#1,a", "needs a header"),
        ("r.jsonl", '{"id": "d1#1", "reply": null}', "r.jsonl:1: Each item needs"),
        ("r.csv", "id,reply\n" + "".join(f"e{number},a\n" for number in range(30)), "e9 and others, 30 in all"),
    ],
)
def test_invalid_replies_are_rejected_with_their_id_or_line_number(name, content, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        read_ordered_replies(build_memory_source(name, content.encode()), TEST_PAIRS)


def test_only_a_site_admin_can_use_a_local_checkpoint_path(cast, corpus_release):
    with pytest.raises(BadInput, match="Only a site admin"):
        start_runs(
            release=corpus_release, user=cast.admin, settings_list=[Settings("pretrained", checkpoint="/srv/models/a")]
        )
    (run,) = start_runs(
        release=corpus_release, user=cast.admin, settings_list=[Settings("pretrained", seed=seed) for seed in (1, 2)]
    )
    assert run.description == "Qwen/Qwen3-1.7B (as it is) · small"
