"""Training on other releases and on samples, experiments, and comparisons of leaderboard rows."""

import json
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duologue.errors import BadInput
from duologue.text.minhash import compute_jaccard_similarity, hash_shingles
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.settings import Settings
from modeling.engine.training_data import count_tokens, find_same_stories, sample_articles
from modeling.experiments.planning import create_experiment
from modeling.experiments.results import compute_experiment_results, get_experiment_runs
from modeling.experiments.tables import describe_comparisons
from modeling.leaderboard.boards import build_leaderboards
from modeling.leaderboard.comparisons import compare_rows, find_differing_pairs
from modeling.runs.chat import send_chat_message
from modeling.runs.starting import start_runs
from tests.corpus.test_releases import create_test_release
from tests.support.data import build_dialogue_record, generate_news_text
from tests.support.projects import add_dialogues, create_client, get_user_access
from tests.support.releases import build_distinct_dialogues, build_lookup_dialogues, read_reply_rows
from tests.support.runs import create_finished_run, execute_run_inline, make_prefix_replier
from tests.support.site import run_job_inline


def build_record(name, text=None, texts=None):
    article = {"id": name, "text": text or generate_news_text("a", name)}
    return build_dialogue_record(name, article, texts or [f"问{name}", f"答{name}"])


def test_training_on_other_releases_excludes_whatever_overlaps_dev_or_test(cli, tmp_path):
    own = [build_record(f"own{number}") for number in range(4)]
    dev_text, test_text = (record["article"]["text"] for record in own[2:])
    others = [
        build_record("clean"),
        own[0],
        build_record("reprint", test_text[:260] + generate_news_text("b", 0, 40)),
        build_record("dev-copy", dev_text),
        build_record("same-talk", texts=["问 own3", "答OWN3！"]),
        build_record("related", test_text[:100] + generate_news_text("b", 1, 200)),
    ]
    write_release(tmp_path / "own", own, held_out=1)
    write_release(tmp_path / "other", [*others, build_record("their-dev"), build_record("their-test")], held_out=1)
    write_release(tmp_path / "leaky", [own[3], *others[:2]], held_out=1)

    def run(name, *sources):
        options = [option for source in sources for option in ("--train-on", source)]
        return cli.run(
            "benchmark", "run", "own", "--model", "bm25", "--no-bertscore", "--json", "--out", name, *options
        )

    records = [
        json.loads(run(f"run{index}", *sources).stdout)
        for index, sources in enumerate([["other"], ["other", "own"], ["own"], []])
    ]
    assert [(row["train_pair_count"], row["excluded_dialogue_count"]) for row in records] == [
        (3, 3),
        (4, 3),
        (2, 0),
        (2, 0),
    ]
    assert records[2]["train_on"] == [] and "own3" not in read_reply_rows(tmp_path / "run0")[0]["reply"].lower()
    assert "No dialogue is left" in run("none", "leaky").stderr


@given(st.lists(st.text("甲乙丙", min_size=1, max_size=14), min_size=2, max_size=8))
def test_stories_match_by_their_exact_overlap(texts):
    def is_same(text):
        return any(compute_jaccard_similarity(hash_shingles(text), hash_shingles(other)) >= 0.5 for other in texts[::2])

    assert find_same_stories(texts[1::2], texts[::2]) == set(filter(is_same, texts[1::2]))


@given(st.integers(0, 99), st.integers(10, 200))
def test_samples_are_nested_whole_articles_within_their_token_limit(seed, max_tokens):
    dialogues = [
        build_record(f"a{number // 2}", "文", ["问" * (number % 5 + 1), f"{number}"]) | {"id": number}
        for number in range(40)
    ]

    def sample(percent, limit=None):
        return sample_articles(dialogues, seed=seed, percent=percent, max_tokens=limit, language="zh")

    samples = [{row["id"] for row in sample(percent)} for percent in (10, 25, 50, 100)]
    assert list(map(len, samples)) == [4, 10, 20, 40] and all(small < large for small, large in pairwise(samples))
    assert all(number ^ 1 in samples[0] for number in samples[0])
    assert min(max_tokens, 190) - 7 < count_tokens(sample(100, max_tokens), "zh") <= max_tokens


@pytest.fixture
def releases(cast):
    cast.elsewhere.memberships.create(user=cast.admin, is_admin=True)
    add_dialogues(cast.project, build_lookup_dialogues("a", 120))
    add_dialogues(cast.elsewhere, build_lookup_dialogues("b", 60))
    return [create_test_release(project, held_out_percent=20) for project in (cast.project, cast.elsewhere)]


def run_experiment(cast, kind, releases, seeds=(0, 1)):
    access = get_user_access(cast.project, cast.admin)
    experiment = create_experiment(
        access=access, kind=kind, releases=releases, settings=Settings("bm25"), seeds=seeds, bertscore=False
    )
    for _ in range(2):  # as after a crash
        run_job_inline(experiment.job)
    experiment.refresh_from_db()
    assert compute_experiment_results(experiment) is None
    for run in get_experiment_runs(experiment).values():
        execute_run_inline(run)
    return experiment, compute_experiment_results(experiment)


def test_a_learning_curve_rises_and_its_last_step_is_tested(cast, releases):
    experiment, results = run_experiment(cast, "curve", releases[:1], seeds=(0, 1, 2))
    assert [(arm["percent"], len(arm["runs"])) for arm in results["arms"]] == [(10, 3), (25, 3), (50, 3), (100, 1)]
    scores = [arm["scores"]["f1"] for arm in results["arms"]]
    assert all(first["low"] < first["mean"] < second["mean"] for first, second in pairwise(scores))
    (step,) = results["comparisons"]
    assert step["difference"] == pytest.approx(scores[3]["mean"] - scores[2]["mean"]) and step["is_significant"]
    assert cast.project.runs.count() == 10 and len(build_leaderboards(releases[0])[0]["rows"]) == 4 + 2
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/experiments/{experiment.pk}/"
    assert len(ElementTree.fromstring(client.get(url, {"format": "svg"}).content).findall("{*}circle")) == 4
    assert "significantly better" in client.get(url, {"format": "markdown"}).text


def test_a_corpus_is_compared_with_as_many_tokens_of_another_on_both_test_splits(cast, releases):
    _experiment, results = run_experiment(cast, "benefit", releases)
    token_counts = [arm["train_token_count"] for arm in results["arms"]]
    assert len(token_counts) == 4 and min(token_counts) > 0.95 * max(token_counts)
    assert [(row["difference"] > 0, row["is_significant"]) for row in results["comparisons"]] == [
        (True, True),
        (False, True),
    ]
    assert not any(row["is_below_control"] for row in results["comparisons"])
    results["comparisons"][0]["is_below_control"] = True
    assert describe_comparisons(results)[0]["words"] == "significantly better, but a control beats both"
    assert all(row["adjusted_p_value"] == 2 * row["p_value"] for row in results["comparisons"])


def test_a_matrix_has_each_release_as_train_and_test_and_a_chat_uses_the_runs_own_data(cast, releases):
    experiment, results = run_experiment(cast, "matrix", releases)
    scores = [arm["scores"]["f1"]["mean"] for arm in results["arms"]]
    assert min(scores[0], scores[3]) > max(scores[1], scores[2])
    assert (
        "Tested on elsewhere v1"
        in create_client(cast.admin).get(f"/p/{cast.project.pk}/experiments/{experiment.pk}/").text
    )
    run = cast.project.runs.get(train_on__isnull=False)
    job = send_chat_message(
        run=run, user=cast.admin, article=cast.project.articles.first(), previous_job=None, text="你好"
    )
    assert cast.elsewhere.dialogues.filter(revisions__transcript__contains=run_job_inline(job).result["reply"]).exists()
    foreign_run = cast.elsewhere.runs.get(train_on__isnull=False)
    assert [foreign_run in cast.elsewhere.runs.readable_by(user) for user in (cast.admin, cast.outsider)] == [
        True,
        False,
    ]
    assert create_client(cast.outsider).get(f"/p/{cast.elsewhere.pk}/runs/{foreign_run.pk}/chat/").status_code == 403
    with pytest.raises(BadInput, match="admin of every project"):
        start_runs(release=releases[1], user=cast.outsider, settings_list=[Settings("bm25")], train_on=releases[:1])


def test_a_pretrained_model_is_also_tested_untuned_and_its_pair_limit_keeps_tokens_equal(cast, releases):
    settings = Settings("pretrained", preset="tiny", tuning="lora")
    access = get_user_access(cast.project, cast.admin)
    experiment = create_experiment(
        access=access, kind="benefit", releases=releases, settings=settings, seeds=[0, 1], bertscore=False
    )
    run_job_inline(experiment.job)
    runs = list(cast.project.runs.order_by("id"))
    assert [(run.tuning, run.train_label) for run in runs] == [
        *2 * [("lora", "")],
        *2 * [("lora", "elsewhere v1")],
        ("none", ""),
    ]
    assert len({run.train_tokens for run in runs[:4]}) == 1 and runs[0].train_tokens < 8 * 30


def test_any_two_rows_are_compared_with_a_correction_and_their_most_different_pairs(cast):
    add_dialogues(cast.project, build_distinct_dialogues(40))
    release = create_test_release(cast.project, held_out_percent=25)
    upload = create_finished_run(
        release, cast.admin, lambda pair: pair.reply if pair.position > 1 else "x", "uploaded", system="mine"
    )
    other = create_finished_run(release, cast.admin, make_prefix_replier(3), "gru")
    comparison = compare_rows(release, str(upload.pk), str(other.pk))
    f1 = comparison["metrics"]["f1"]
    assert (comparison["comparison_count"], f1["verdict"]) == (6, "better") and f1["low"] < f1["difference"] < f1[
        "high"
    ]
    assert (f1["difference"], f1["adjusted_p_value"]) == pytest.approx((f1["first"] - f1["second"], 6 * f1["p_value"]))
    pairs = find_differing_pairs(comparison, cast.admin)
    assert [(pair["f1_difference"] > 0, pair["id"].endswith("#1")) for pair in pairs] == 5 * [(True, False)] + 5 * [
        (False, True)
    ]
    assert compare_rows(release, "echo", str(upload.pk))["metrics"]["f1"]["verdict"] == "worse"
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/leaderboard/comparison/?first={upload.pk}&second="
    assert "Where they differ most" in client.get(f"{url}{other.pk}").text
    assert client.get(f"{url}{upload.pk}").status_code == 400
