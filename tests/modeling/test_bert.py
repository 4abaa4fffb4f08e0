"""These tests download bert-base-chinese once."""

from dataclasses import replace

import numpy as np
import pytest

from modeling.engine import hub
from modeling.engine.bertscore import BertScorer
from modeling.engine.data import open_release
from modeling.engine.hardware import select_device
from modeling.engine.models.bm25_bert import Reranker
from modeling.engine.optimizer import OptimizerLoop
from modeling.engine.presets import RERANKER_RECIPES
from modeling.engine.retrieval import ReplyIndex
from modeling.engine.run_context import RunContext
from modeling.engine.run_logger import RunLogger
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.settings import Settings
from tests.support.data import SAMPLE_DIALOGUES
from tests.support.releases import build_short_dialogues, read_reply_rows, run_tiny_benchmark
from tests.support.requirements import download_model_or_skip
from tests.support.servers import Installation, find_free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def bert():
    download_model_or_skip(hub.get_bert_spec("zh").name)


# Reply, reference, and the P, R and F of bert_score 0.3.13.
BERTSCORE_CASES = [
    ("今天天气很好。", "今天天气很好。", [100, 100, 100]),
    ("我喜欢跑马拉松。", "你平时跑步吗？", [72.438, 70.167, 71.285]),
    (" 好 ", "听说Taylor Swift要来开演唱会了，门票1280元！", [51.066, 36.237, 42.392]),
    ("嗯" * 600, "嗯嗯", [39.687, 52.681, 45.27]),
    ("", "你好", [0, 0, 0]),  # the package's rule for an empty reply
]


def test_bertscore_matches_the_reference_package_and_a_local_copy_has_the_same_signature(bert, monkeypatch):
    replies, references, expected = zip(*BERTSCORE_CASES, strict=True)
    scorer = BertScorer("zh", select_device())
    tolerance = 0.25 if select_device().bf16 else 0.002  # per pair
    assert scorer.score([replies], references, RunLogger())[0].tolist() == [
        pytest.approx(scores, abs=tolerance) for scores in expected
    ]
    monkeypatch.setenv("DUOLOGUE_BERT_ZH", str(hub.fetch_bert_directory("zh")))
    assert BertScorer("zh", select_device()).signature == scorer.signature


def test_mean_bertscore_in_bf16_matches_fp32(bert):
    utterances = [text for dialogue in SAMPLE_DIALOGUES for text in dialogue["utterances"]][:41]
    fp32_means, bf16_means = (
        BertScorer("zh", replace(select_device(), bf16=bf16))
        .score([utterances[1:]], utterances[:-1], RunLogger())[0]
        .mean(axis=0)
        for bf16 in (False, True)
    )
    assert bf16_means == pytest.approx(fp32_means, abs=0.02)


def test_unreachable_hub_reports_bertscore_failure_and_the_other_metrics(tmp_path):
    (tmp_path / "replies").write_text("今天天气很好\n", encoding="utf-8")
    offline_environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{find_free_port()}",
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    result = Installation(tmp_path, **offline_environment).json("benchmark", "score", "replies", "replies")
    assert (result["metrics"]["f1"], result["metrics"]["bert_f"]) == (100, None)
    assert "HF_ENDPOINT" in result["bertscore_failure"] and "DUOLOGUE_BERT_ZH" in result["bertscore_failure"]


def test_reranker_is_fine_tuned_and_selects_from_the_bm25_top_ten(bert, tmp_path):
    release_directory = write_release(tmp_path / "release", build_short_dialogues(16, utterance_count=4))
    record = run_tiny_benchmark(release_directory, tmp_path / "run", "bm25-bert", bertscore=True)
    release = open_release(release_directory)
    index = ReplyIndex(release.read_pairs("train"), "zh")
    candidate_lists = [index.retrieve_candidates(pair, 10) for pair in release.read_pairs("test")]
    rows = read_reply_rows(tmp_path / "run")
    ranks = [candidates.index(row["reply"]) for candidates, row in zip(candidate_lists, rows, strict=True)]
    assert any(ranks) and record["training"]["step"] == 3 and 30 < record["metrics"]["bert_f"] <= 100
    assert (tmp_path / "run/model/model.safetensors").exists()


def test_reranker_learns_to_rank_the_gold_reply_first(bert, tmp_path):
    release_directory = write_release(tmp_path / "release", build_short_dialogues(16, utterance_count=4))
    run_context = RunContext(open_release(release_directory), Settings("bm25-bert", preset="tiny"), tmp_path)
    reranker = Reranker(run_context)
    recipe = RERANKER_RECIPES["tiny"]
    examples = reranker.build_examples(run_context.train_pairs[:2], None)
    reranker.bert.base_model.embeddings.requires_grad_(False)  # their update dominates the run time and is not needed
    loop = OptimizerLoop(reranker.bert, examples, recipe.schedule, run_context.hardware)
    for _step in range(30):
        loss = loop.take_step(np.arange(2), 2e-4)
    assert loss / examples.prediction_counts.sum() < 0.2  # predicting the prior of 0.1 gives 0.325
