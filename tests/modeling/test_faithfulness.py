import json

import pytest

from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from duologue.tracker import Tracker
from modeling.engine import faithfulness
from modeling.engine.data import open_release
from modeling.engine.metrics import FAITHFULNESS_METRICS
from modeling.engine.run import run_benchmark
from modeling.engine.run_logger import RunLogger
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.settings import UPLOADED, Settings
from modeling.engine.statistics import compare_runs
from modeling.leaderboard.boards import build_leaderboards
from modeling.leaderboard.tables import build_leaderboard_tables
from tests.support.data import MATCH_REPORT, build_dialogue_record, find_sentence, generate_news_text
from tests.support.projects import add_dialogues
from tests.support.runs import create_finished_run

TEXTS = [
    "昨晚看球了吗？",
    "看了，云岭队5-0赢了海湾队。",
    "那个体育场很旧了吧？",
    "云岭体育场是2009年建成的。",
    "原来如此。",
]


def change_digits(text):
    return text.translate(str.maketrans("59", "47"))


def score(release, output_directory, reply, bertscore=False):
    replies = [reply(pair.reply) for pair in open_release(release).read_pairs("test")]
    return run_benchmark(
        release, output_directory, Settings(UPLOADED), logger=RunLogger(), bertscore=bertscore, replies=replies
    )


@pytest.fixture
def release(tmp_path):
    """Like one of version 0.1.0, it has no citations."""
    return write_release(
        tmp_path / "release", [build_dialogue_record(number, MATCH_REPORT, TEXTS) for number in range(9)], 4
    )


def test_conflict_rate_notices_changed_digits(release, tmp_path):
    gold = score(release, tmp_path / "gold", str)
    changed = score(release, tmp_path / "changed", change_digits)["metrics"]
    assert (gold["metrics"]["conflict_rate"], changed["conflict_rate"]) == (0, 50)
    assert (
        changed["f1"] > 90
        and changed["citation_rate"] >= 50
        and changed["support_score"] < gold["metrics"]["support_score"]
    )
    assert gold["metrics"]["contradiction_rate"] is None and "switched off" in gold["contradiction_failure"]
    assert compare_runs(tmp_path / "changed", tmp_path / "gold")["conflict_rate"]["verdict"] == "worse"


def test_knowledge_f1_uses_the_releases_citations_and_only_pairs_that_have_any(tmp_path):
    text = " " + MATCH_REPORT["text"]
    records = [build_dialogue_record(number, {"text": text}, TEXTS) for number in range(5)]
    span = find_sentence(text, "小球童")
    for record in records:
        for index, utterance in enumerate(record["utterances"]):
            utterance["citations"] = [span] * (index == 4)
    release = write_release(tmp_path / "release", records)
    metrics = score(release, tmp_path / "run", lambda reply: text[span[0] : span[0] + 5])["metrics"]
    assert metrics["knowledge_f1"] == pytest.approx(200 * 5 / (5 + span[1] - span[0]))


def test_a_large_test_split_is_sampled_by_article(release, tmp_path, monkeypatch):
    monkeypatch.setattr(faithfulness, "MAX_GROUNDED_PAIRS", 10)
    record = score(release, tmp_path / "run", change_digits)
    assert (record["grounded_pairs"], record["metrics"]["conflict_rate"]) == (8, 50)


def test_without_article_text_every_score_is_null(tmp_path):
    release = write_release(tmp_path / "release", [build_dialogue_record(n, {"text": ""}, TEXTS) for n in range(5)])
    metrics = score(release, tmp_path / "run", str)["metrics"]
    assert [metrics[name] for name in FAITHFULNESS_METRICS] == [None] * 5


def test_a_stored_run_gains_the_scores_and_keeps_those_that_need_a_model(cast):
    articles = [MATCH_REPORT | {"text": MATCH_REPORT["text"] + generate_news_text("体育", n, 600)} for n in range(6)]
    add_dialogues(
        cast.project,
        [build_dialogue_record(n, article, [f"{n}{TEXTS[0]}", *TEXTS[1:]]) for n, article in enumerate(articles)],
    )
    release = create_release(project=cast.project, options=ReleaseOptions(held_out_percent=34), tracker=Tracker())
    run = create_finished_run(
        release, cast.admin, lambda pair: change_digits(pair.reply), "gru", record={"grounding_signature": None}
    )
    tallies = run.get_tallies()
    for column, name in enumerate(run.tally_columns):
        tallies[..., column] = {"conflicts": float("nan"), "loss": 0, "loss_tokens": 1}.get(name, tallies[..., column])
    run.set_tallies(tallies)
    run.save()
    (board,) = build_leaderboards(release)
    scores = next(row for row in board["rows"] if row["runs"])["scores"]
    assert (scores["conflict_rate"]["mean"], scores["perplexity"]["mean"]) == (50, 1)
    assert "50.00" in json.dumps(
        next(table.rows for table in build_leaderboard_tables(board) if table.name == "faithfulness")
    )


@pytest.mark.slow
def test_contradiction_rate_needs_its_model_and_notices_changed_digits(release, tmp_path, monkeypatch):
    monkeypatch.setenv("DUOLOGUE_BERT_ZH", "/no-such-model")
    record = score(release, tmp_path / "missing", str, bertscore=True)
    assert record["metrics"]["contradiction_rate"] is None and "DUOLOGUE_NLI" in record["contradiction_failure"]
    monkeypatch.delenv("DUOLOGUE_NLI")
    rates = [
        score(release, tmp_path / name, reply, bertscore=True)["metrics"]["contradiction_rate"]
        for name, reply in (("gold", str), ("changed", change_digits))
    ]
    assert rates == [0, 50]
