import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duologue.errors import BadInput
from modeling.engine.data import Pair
from modeling.engine.metrics import FAITHFULNESS_METRICS, compute_scores, compute_tallies, scores_to_dict
from modeling.engine.retrieval import ReplyIndex, _iterate_rows_by_score
from modeling.engine.selftest.fixtures import write_release
from tests.corpus.test_releases import build_paired_records, create_test_release
from tests.support.data import PUBLIC_DATA, build_dialogue_record
from tests.support.projects import add_dialogues
from tests.support.releases import read_reply_rows, run_tiny_benchmark


def compute_metrics(replies, references, language="en", **options):
    return scores_to_dict(
        compute_scores(compute_tallies([replies], references, language=language, **options)[0].sum(axis=0))
    )


def test_metrics_match_their_formulas():
    brevity_penalty = math.exp(1 - 8 / 6)
    assert compute_metrics(
        ["a b a b", "c d"], ["a b c", "c d e f g"], bert_scores=np.array([[[10, 20, 30], [30, 40, 50]]])
    ) == pytest.approx(
        {
            "bleu1": 100 * brevity_penalty * 4 / 6,
            "bleu2": 100 * brevity_penalty * math.sqrt(4 / 6 * 2 / 4),
            "distinct1": 100 * 4 / 6,
            "distinct2": 100 * 3 / 4,
            "f1": 100 * 2 * 4 / 14,
            **{"bert_p": 20, "bert_r": 30, "bert_f": 40, "perplexity": None},
            **dict.fromkeys(FAITHFULNESS_METRICS),
        }
    )
    assert compute_metrics(["好"], ["好"], "zh")["distinct2"] is compute_metrics(["好"], ["好"], "zh")["bert_f"] is None


@given(
    st.lists(st.tuples(st.text("ab c", max_size=12), st.text("ab c", max_size=12), st.sampled_from("xyz")), min_size=1)
)
def test_group_tallies_sum_to_the_ungrouped_tallies(rows):
    replies, references, groups = zip(*rows, strict=True)
    assert compute_metrics(replies, references, groups=groups) == pytest.approx(compute_metrics(replies, references))


def test_bm25_returns_the_reply_to_the_most_similar_training_utterance(tmp_path):
    train = [["今天天气怎么样", "晴"], ["你喜欢足球吗", "喜欢"], ["", "？"]]
    held_out = [["看足球去", "只在这里"], ["", "只在这里"], ["unheard", "只在这里"]]
    dialogues = [build_dialogue_record(index, texts=texts) for index, texts in enumerate(train + 2 * held_out)]
    run_tiny_benchmark(write_release(tmp_path / "release", dialogues, held_out=3), tmp_path / "run", "bm25")
    assert [row["reply"] for row in read_reply_rows(tmp_path / "run")] == ["喜欢", "？", "晴"]


def test_candidates_are_distinct_and_exclude_the_query_dialogue():
    train = [
        Pair(
            f"d{index // 5}",
            index,
            "a",
            ["你好" if index < 40 else "再见"],
            f"回复{index % 20 if index > 4 else -index}",
        )
        for index in range(60)
    ]
    reply_index = ReplyIndex(train, "zh")
    assert reply_index.retrieve_candidates(train[2], 9, excluded_reply="回复6") == [
        f"回复{index}" for index in (5, *range(7, 15))
    ]
    assert set(reply_index.retrieve_candidates(train[2], 99)) == {f"回复{index}" for index in range(20)}


@given(st.lists(st.sampled_from([-math.inf, 0, 1, 2.5]), min_size=1), st.integers(1, 5))
def test_iterating_rows_by_score_equals_a_stable_sort(scores, top_count):
    finite_rows = [index for index, value in enumerate(scores) if value > -math.inf]
    expected = sorted(finite_rows, key=lambda index: -scores[index])
    assert list(_iterate_rows_by_score(np.array(scores), top_count)) == expected


@pytest.mark.parametrize(
    ("model", "unimported_packages"), [("bm25", {"django", "torch"}), ("gru", {"django", "transformers"})]
)
@pytest.mark.slow
def test_engine_runs_on_a_release_directory_without_unneeded_imports(project, tmp_path, model, unimported_packages):
    add_dialogues(project, build_paired_records(range(20)))
    created_release = create_test_release(project, output_directory=tmp_path / "release")
    arguments = [
        tmp_path / "release",
        "--model",
        model,
        "--preset",
        "tiny",
        "--no-bertscore",
        "--out",
        tmp_path / "run",
    ]
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "modeling.engine", *arguments], capture_output=True, text=True
    )
    record = json.loads(process.stdout)
    assert record["pairs"] == {"train": 16, "test": created_release.manifest["splits"]["test"]["pairs"]}
    assert ("torch" in record["versions"]) == (model == "gru") and len(record["release_sha256"]) == 64
    assert not unimported_packages & {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


def test_release_with_a_modified_file_or_an_empty_split_is_rejected(project, tmp_path):
    add_dialogues(project, build_paired_records(range(4)))
    create_test_release(project, output_directory=tmp_path / "small")
    with pytest.raises(BadInput, match=r"1 more article\."):
        run_tiny_benchmark(tmp_path / "small", tmp_path / "run", "random")
    add_dialogues(project, build_paired_records(range(6)))
    create_test_release(project, output_directory=tmp_path / "full")
    (tmp_path / "full/test.jsonl").write_bytes((tmp_path / "full/dev.jsonl").read_bytes())
    with pytest.raises(BadInput, match="does not match its SHA-256 checksum"):
        run_tiny_benchmark(tmp_path / "full", tmp_path / "run", "random")


def test_reply_files_are_scored_in_any_encoding_and_line_ending(cli, tmp_path):
    """Without the fixture `db`, a query would fail the test."""
    replies = ["我喜欢跑马拉松。", "", "今天天气很好，出去走走吧。"]
    references = ["你喜欢跑步吗？", "好的", "天气很好。"]
    (tmp_path / "gold").write_text("\n".join(references) + "\n\n \n", encoding="utf-16")
    (tmp_path / "replies").write_bytes(("\r\n".join(replies) + "\r\n\r\n").encode("gbk"))
    (tmp_path / "short").write_text("好\n", encoding="utf-8")
    metrics = cli.json("benchmark", "score", "replies", "gold", "--no-bertscore")["metrics"]
    assert metrics == compute_metrics(replies, references, "zh")
    process = cli.run("benchmark", "score", "short", "gold")
    assert (process.returncode, process.stderr) == (2, "The files' lines must match: short has 1 and gold 5.\n")


@pytest.mark.public_data
def test_kdconv_from_import_to_scores(cli, db):
    cli.json("corpus", "import", PUBLIC_DATA / "kdconv")
    assert cli.json("release", "create", "--out", "r")["splits"]["test"]["dialogues"] == 45
    bm25, baseline = (
        cli.json("benchmark", "run", "r", "--model", model, "--no-bertscore", "--out", model)["metrics"]
        for model in ("bm25", "random")
    )
    assert bm25["bleu1"] == pytest.approx(23.66, abs=2.5) and bm25["bleu2"] == pytest.approx(12.39, abs=2.5)
    assert bm25["bleu2"] > 2 * baseline["bleu2"] and bm25["f1"] > baseline["f1"]
    comparison = cli.json("benchmark", "compare", "bm25", "random")
    assert all(
        comparison[name]["p_value"] < 0.01 and comparison[name]["difference"] > 0 for name in ("bleu1", "bleu2", "f1")
    )
