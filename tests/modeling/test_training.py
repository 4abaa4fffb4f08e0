import pytest
import torch
from safetensors.torch import load_file

from duologue.errors import BadInput
from modeling.engine import presets
from modeling.engine.hardware import map_with_oom_retry
from modeling.engine.models.seq2seq import Seq2Seq
from modeling.engine.selftest.fixtures import generate_colour_dialogues, write_release
from modeling.engine.settings import NETWORKS
from tests.support.releases import build_short_dialogues, read_reply_rows, run_tiny_benchmark


class SimulatedInterruptError(Exception):
    pass


@pytest.fixture
def release_directory(tmp_path):
    return write_release(tmp_path / "release", build_short_dialogues(44))


def exhaust_memory():
    torch.empty(2**60, dtype=torch.int8)


@pytest.mark.parametrize("model", NETWORKS)
def test_only_the_with_doc_model_answers_from_the_article(tmp_path, model):
    release = write_release(tmp_path / "release", generate_colour_dialogues(1400), held_out=60)

    def measure_accuracy(with_doc):
        output_directory = tmp_path / str(with_doc)
        run_tiny_benchmark(release, output_directory, model, with_doc=with_doc)
        return sum(row["reply"] == row["gold"] for row in read_reply_rows(output_directory)) / 60

    assert measure_accuracy(True) > 0.9 and measure_accuracy(False) < 0.35
    assert all(row["sentence"] == f"风筝是{row['gold']}的。" for row in read_reply_rows(tmp_path / "True"))


def test_with_doc_requires_article_texts_and_uses_the_same_pairs(tmp_path):
    def remove_article_texts(records):
        return [record | {"article": {"text": ""}} for record in records]

    with pytest.raises(BadInput, match="import the corpus again with its texts"):
        run_tiny_benchmark(
            write_release(tmp_path / "no_texts", remove_article_texts(build_short_dialogues(6))),
            tmp_path / "no",
            "gru",
            with_doc=True,
        )
    records = build_short_dialogues(8)
    partial_texts = write_release(
        tmp_path / "partial_texts", remove_article_texts(records[:3]) + records[3:7] + remove_article_texts(records[7:])
    )
    without_doc_record, with_doc_record = (
        run_tiny_benchmark(partial_texts, tmp_path / str(with_doc), "gru", with_doc=with_doc)
        for with_doc in (False, True)
    )
    assert without_doc_record["pairs"] == with_doc_record["pairs"] == {"train": 20, "test": 10}
    assert with_doc_record["pairs_with_article_text"] == {"train": 5, "test": 5}
    assert without_doc_record["training"]["parameters"] == with_doc_record["training"]["parameters"]


@pytest.mark.parametrize("model", NETWORKS)
def test_interrupted_run_resumes_to_identical_weights(release_directory, tmp_path, monkeypatch, model):
    uninterrupted = run_tiny_benchmark(release_directory, tmp_path / "uninterrupted", model)
    monkeypatch.setitem(presets.CHECKPOINT_INTERVAL_SECONDS, "tiny", 0)
    for step in (2, 4, 12):  # within an epoch, at its end, and at the end of training

        def interrupt(event, step=step):
            if event.get("checkpoint") == step:
                raise SimulatedInterruptError

        with pytest.raises(SimulatedInterruptError):
            run_tiny_benchmark(release_directory, tmp_path / "interrupted", model, on_event=interrupt)
    with pytest.raises(BadInput, match="other settings"):
        run_tiny_benchmark(release_directory, tmp_path / "interrupted", model, seed=1)
    resumed = run_tiny_benchmark(release_directory, tmp_path / "interrupted", model)
    assert (resumed["training"], resumed["metrics"]) == (uninterrupted["training"], uninterrupted["metrics"])
    weights = [load_file(tmp_path / name / "model/model.safetensors") for name in ("uninterrupted", "interrupted")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert {path.name for path in (tmp_path / "interrupted").iterdir()} == {
        "run.json",
        "tallies.json",
        "replies.jsonl",
        "log.txt",
        "model",
    }


def test_the_weights_are_those_with_the_lowest_loss_on_dev(tmp_path):
    records = generate_colour_dialogues(700)
    for record in records[-4:-2]:
        record["utterances"][1]["text"] = (
            "风筝是什么风筝是什么"  # fitting the train split only makes these less probable
        )
    training = run_tiny_benchmark(write_release(tmp_path / "release", records), tmp_path / "run", "gru")["training"]
    assert training["best_step"] == min(training["curve"]["dev"], key=lambda point: point[1])[0] < training["step"]


def test_out_of_memory_splits_the_batch_until_it_fits(release_directory, tmp_path, monkeypatch):
    build_examples = Seq2Seq.build_examples
    max_batch_size = 20

    def build_memory_limited_examples(*arguments):
        examples = build_examples(*arguments)
        return examples._replace(
            loss_function=lambda indexes: (
                exhaust_memory() if len(indexes) > max_batch_size else examples.loss_function(indexes)
            )
        )

    monkeypatch.setattr(Seq2Seq, "build_examples", build_memory_limited_examples)
    assert run_tiny_benchmark(release_directory, tmp_path / "run", "gru")["training"]["parts"] == 4
    assert "accumulated over 4 micro-batches" in (tmp_path / "run/log.txt").read_text()
    max_batch_size = 0
    with pytest.raises(BadInput, match="Out of memory at batch_size=1"):
        run_tiny_benchmark(release_directory, tmp_path / "failed", "gru")
    assert map_with_oom_retry(lambda items: exhaust_memory() if len(items) > 2 else list(items), range(9)) == [
        *range(9)
    ]


def test_non_empty_output_directory_is_rejected_and_unchanged(release_directory, tmp_path):
    (tmp_path / "existing/model").mkdir(parents=True)
    with pytest.raises(BadInput, match="not an empty directory"):
        run_tiny_benchmark(release_directory, tmp_path / "existing", "random")
    assert (tmp_path / "existing/model").exists()
