"""Checkpoints that are incomplete, too large, opinionated about decoding, or behind a silent hub."""

import json
import socket

import pytest
import torch
import transformers
from huggingface_hub import constants

from duologue.errors import BadInput
from modeling.engine import hub, memory
from modeling.engine.bertscore import BertScorer
from modeling.engine.data import Pair, open_release
from modeling.engine.hardware import Hardware
from modeling.engine.models import build_model, pretrained
from modeling.engine.prompts import close_reasoning, extract_reply
from modeling.engine.run_context import RunContext
from modeling.engine.selftest.fixtures import COLOURS, generate_colour_dialogues, write_release, write_untrained_model
from modeling.engine.settings import Settings
from tests.modeling.test_networks import CPU
from tests.support.releases import read_reply_rows, run_tiny_benchmark

pytestmark = pytest.mark.slow

COMMIT = "a" * 40


@pytest.fixture
def release(tmp_path):
    return write_release(tmp_path / "release", generate_colour_dialogues(8))


@pytest.fixture
def checkpoint(tmp_path):
    return write_untrained_model(tmp_path / COMMIT, "Qwen3")


def test_bert_needs_its_tokenizer_and_the_signature_names_it(tmp_path, monkeypatch):
    directory = write_untrained_model(tmp_path / "bert", "Bert")
    monkeypatch.setenv("DUOLOGUE_BERT_ZH", str(directory))
    signature = BertScorer("zh", CPU).signature
    tokenizer_path = directory / "tokenizer.json"
    tokenizer_path.write_text(tokenizer_path.read_text("utf-8").replace("红", "紫"), "utf-8")
    assert BertScorer("zh", CPU).signature != signature
    for path in directory.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(BadInput, match="no tokenizer files"):
        BertScorer("zh", CPU)


@pytest.mark.parametrize("tuning", ["none", "lora"])
def test_decoding_ignores_the_generation_config(release, checkpoint, tmp_path, tuning):
    def get_replies(name):
        run_tiny_benchmark(release, tmp_path / name, "pretrained", checkpoint=str(checkpoint), tuning=tuning)
        return [row["reply"] for row in read_reply_rows(tmp_path / name)]

    expected = get_replies("plain")
    config = {"no_repeat_ngram_size": 1, "suppress_tokens": list(range(12)), "min_new_tokens": 9, "do_sample": True}
    (checkpoint / "generation_config.json").write_text(json.dumps(config))
    assert get_replies("configured") == expected


@pytest.mark.parametrize(("architecture", "tuning"), [("Qwen3", "lora"), ("GPT2", "none")])
def test_a_shared_prefix_changes_no_reply_or_loss(release, checkpoint, tmp_path, architecture, tuning, monkeypatch):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
    sizes |= {"num_key_value_heads": 1, "intermediate_size": 32} if architecture == "Qwen3" else {}
    config = getattr(transformers, f"{architecture}Config")(vocab_size=18, **sizes)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(checkpoint)
    run_context = RunContext(
        open_release(release), Settings("pretrained", True, "tiny", checkpoint=str(checkpoint), tuning=tuning), tmp_path
    )
    run_context.hardware = CPU
    monkeypatch.setattr(Hardware, "get_max_batch_tokens", lambda self, cpu_limit, gpu_limit: cpu_limit // 100 + 5)
    pairs = [
        Pair("d", 1, "a", ["".join(COLOURS[index:])], colour, "风筝是红色") for index, colour in enumerate(COLOURS)
    ] * 2
    model = pretrained.LanguageModel(run_context)
    assert model._shares_prefixes
    replies, losses = model.generate_replies(pairs), model.compute_loss(pairs)
    model._shares_prefixes = False
    assert model.generate_replies(pairs) == replies and len(set(replies)) > 1
    assert model.compute_loss(pairs) == pytest.approx(losses, 1e-4)


def test_reasoning_is_closed_in_the_prompt_and_never_scored():
    assert close_reasoning("assistant\n<think>\n", template="").endswith("</think>\n\n")
    assert close_reasoning("assistant\n", template="…</think>…") == "assistant\n<think>\n\n</think>\n\n"
    assert close_reasoning("assistant\n", template="") == "assistant\n"
    completions = ["<think>\nHm.\n</think>\n\nB: Yes.", "Hm.</think>Yes.", "<think>\nHm, the user"]
    assert [extract_reply(text, "en") for text in completions] == ["Yes.", "Yes.", ""]


def test_a_finished_lora_run_loads_the_recorded_revision(release, checkpoint, tmp_path, monkeypatch):
    revisions = []
    monkeypatch.setattr(hub, "fetch_model_directory", lambda name, revision: revisions.append(revision) or checkpoint)
    settings = {"checkpoint": "owner/model", "tuning": "lora"}
    run_tiny_benchmark(release, tmp_path / "run", "pretrained", **settings)
    build_model(RunContext(open_release(release), Settings("pretrained", preset="tiny", **settings), tmp_path / "run"))
    assert revisions == [None, COMMIT]


def test_a_silent_hub_times_out_and_the_cached_model_is_used(tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--cached"
    (repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub, "METADATA_TIMEOUT_SECONDS", 0.2)
        assert hub.fetch_model_directory("owner/cached").name == COMMIT
        with pytest.raises(BadInput, match="could not be downloaded"):
            hub.fetch_model_directory("owner/absent")


def test_a_model_that_cannot_fit_is_refused_with_the_setting_that_does(release, checkpoint, tmp_path, monkeypatch):
    with pytest.raises(BadInput, match=r"at least 27\.2 GB.*Use --tuning lora, which needs about 3\.4 GB"):
        memory.check_language_model_fits(1_700_000_000, weight_bytes=2, tunes_fully=True, available_bytes=24 * 10**9)
    monkeypatch.setattr(Hardware, "get_memory_bytes", lambda hardware: hub.count_parameters(checkpoint))
    with pytest.raises(BadInput, match="smaller --checkpoint"):
        run_tiny_benchmark(release, tmp_path / "run", "pretrained", checkpoint=str(checkpoint))

    def move_to_full_device(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.nn.Module, "to", move_to_full_device)
    with pytest.raises(BadInput, match="does not fit the device's memory"):
        run_tiny_benchmark(release, tmp_path / "run", "gru")
