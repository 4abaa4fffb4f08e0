import random

import numpy as np
import pytest

from duologue.errors import BadInput
from modeling.engine.metrics import FAITHFULNESS_METRICS, METRICS, compute_tallies
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.statistics import Bootstrap, compare_runs
from tests.support.releases import build_short_dialogues, run_tiny_benchmark


def simulate_tallies(rng, references, articles, mean_accuracy=0.4):
    """Simulates a system whose accuracy varies by article, which a bootstrap over pairs would not account for."""
    accuracies = {article: mean_accuracy + rng.uniform(-0.25, 0.25) for article in set(articles)}
    replies = [
        " ".join(
            word if rng.random() < accuracies[article] else chr(0x4E00 + rng.randrange(900)) for word in text.split()
        )
        for text, article in zip(references, articles, strict=True)
    ]
    bert_scores = np.array([[100 * accuracies[article] + rng.gauss(0, 5)] * 3 for article in articles])
    return compute_tallies([replies], references, language="en", groups=articles, bert_scores=bert_scores[None])[0]


def generate_references(rng, article_count, pairs_per_article=5):
    references = [
        " ".join(chr(0x4E00 + int(900 * rng.random() ** 3)) for _ in range(8))
        for _ in range(article_count * pairs_per_article)
    ]
    return references, [index // pairs_per_article for index in range(len(references))]


@pytest.mark.parametrize("article_count", [6, 30])
@pytest.mark.slow
def test_false_positive_rate_for_equal_systems_is_about_five_percent(article_count):
    rng = random.Random(0)
    p_values = []
    for _trial in range(400):
        test_set = generate_references(rng, article_count)
        p_values.append(
            Bootstrap([simulate_tallies(rng, *test_set) for _ in range(2)], 200).estimate_mean([0], [1]).p_value
        )
    false_positive_rates = dict(zip(METRICS, (np.array(p_values) < 0.05).mean(axis=0), strict=True))
    for name in ("bleu1", "bleu2", "f1", "bert_f"):
        assert 0.025 <= false_positive_rates[name] <= 0.08, false_positive_rates
    assert max(false_positive_rates["distinct1"], false_positive_rates["distinct2"]) <= 0.08, false_positive_rates


def test_better_system_is_significant_and_seed_variance_widens_the_interval():
    rng = random.Random(0)
    test_set = generate_references(rng, 60)
    bootstrap = Bootstrap(
        [simulate_tallies(rng, *test_set, mean_accuracy) for mean_accuracy in (0.3, 0.5, 0.7, 0.3)], 1000
    )
    one_seed = bootstrap.estimate_difference([1], [0])["f1"]
    two_seeds = bootstrap.estimate_difference([2, 3], [0])["f1"]
    assert one_seed["p_value"] < 0.001 and 0 < one_seed["low"] < one_seed["difference"] < one_seed["high"]
    assert two_seeds["difference"] == pytest.approx(one_seed["difference"], abs=5) and two_seeds["p_value"] > 0.3
    assert bootstrap.estimate_difference([0], [0])["f1"]["p_value"] == 1


def test_single_article_gives_no_p_value_or_interval():
    rng = random.Random(0)
    runs = [simulate_tallies(rng, *generate_references(rng, 1)) for _ in range(2)]
    comparison = Bootstrap(runs, 100).estimate_difference([0], [1])["f1"]
    assert comparison["difference"] and comparison["p_value"] is comparison["low"] is None


def test_only_runs_of_one_release_are_compared(tmp_path):
    release, other_release = (
        write_release(tmp_path / name, build_short_dialogues(count)) for name, count in (("a", 9), ("b", 10))
    )
    first_metrics, second_metrics = (
        run_tiny_benchmark(release, tmp_path / str(seed), "random", seed=seed)["metrics"] for seed in (0, 1)
    )
    comparison = compare_runs(tmp_path / "0", tmp_path / "1")
    assert comparison["f1"]["difference"] == pytest.approx(first_metrics["f1"] - second_metrics["f1"])
    assert comparison["bert_f"]["p_value"] is None
    run_tiny_benchmark(other_release, tmp_path / "other-release", "random")
    (tmp_path / "1/tallies.json").unlink()  # as in a run of 0.1.0, which is scored again from its replies
    recomputed = compare_runs(tmp_path / "0", tmp_path / "1")
    for metric in comparison:  # faithfulness needs the release, which a run's directory lacks
        assert recomputed[metric] == comparison[metric] or (
            metric in FAITHFULNESS_METRICS and recomputed[metric]["difference"] is None
        )
    for name, message in (("other-release", "different releases"), ("a", "not a finished run")):
        with pytest.raises(BadInput, match=message):
            compare_runs(tmp_path / "0", tmp_path / name)
