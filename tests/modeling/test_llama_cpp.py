"""A served run against llama.cpp's own server, with SmolLM2-135M-Instruct converted to its format."""

import json
import shutil
import subprocess

import httpx
import pytest

from modeling.engine.selftest.fixtures import write_release
from tests.modeling.test_pretrained import SMALL_CHECKPOINT
from tests.support.data import build_dialogue_record
from tests.support.releases import read_reply_rows
from tests.support.requirements import download_model_or_skip
from tests.support.servers import find_free_port, wait_until

pytestmark = pytest.mark.slow


def write_gguf(directory, path):
    import gguf
    from safetensors.torch import load_file

    config, tokenizer, tokenizer_config = (
        json.loads((directory / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_counts["q_proj"])
    writer.add_head_count_kv(head_counts["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special_tokens = {row["content"] for row in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(directory / "model.safetensors").items():
        if head_count := head_counts.get(
            name.split(".")[-2]
        ):  # llama.cpp interleaves the two halves of each rotary head
            tensor = tensor.unflatten(0, (head_count, 2, -1)).transpose(1, 2).flatten(0, 2)
        array = (tensor.half() if tensor.dim() > 1 else tensor.float()).numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def endpoint(tmp_path):
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp's llama-server is not installed")
    write_gguf(download_model_or_skip(SMALL_CHECKPOINT), tmp_path / "smol.gguf")
    port = find_free_port()
    command = [
        "llama-server",
        "-m",
        "smol.gguf",
        "--port",
        str(port),
        "--api-key",
        "right",
        "--threads",
        "1",
        "--ctx-size",
        "2048",
        "--n-predict",
        "80",
    ]

    def is_ready():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready, 60)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_a_model_in_llama_cpp_is_scored_and_wrong_settings_are_named(endpoint, cli, tmp_path, monkeypatch):
    article = {"text": "The Eiffel Tower stands in Paris, the capital of France."}
    texts = ["Hello! How are you today?", "Fine, thanks.", "In which city is the Eiffel Tower?", "It is in Paris."]
    write_release(
        tmp_path / "release",
        [build_dialogue_record(n, article, texts) | {"scenario": "Two friends meet."} for n in range(3)],
        1,
        "en",
    )
    options = [
        "benchmark",
        "run",
        "release",
        "--model",
        "served",
        "--endpoint",
        endpoint,
        "--with-doc",
        "--no-bertscore",
        "--out",
        "run",
    ]
    monkeypatch.setenv("DUOLOGUE_MODEL_KEY", "wrong")
    assert "refused the key" in cli.run(*options, "--checkpoint", "smol").stderr
    monkeypatch.setenv("DUOLOGUE_MODEL_KEY", "right")
    assert "It serves smol.gguf" in cli.run(*options, "--checkpoint", "qwen").stderr
    usage = cli.json(*options, "--checkpoint", "smol", "--max-tokens", 24)["usage"]
    assert (usage["requests"], usage["empty"], usage["refused"]) == (3, 0, 0) and 3 < usage["completion_tokens"] <= 72
    assert any(word in row["reply"] for row in read_reply_rows(tmp_path / "run") for word in ("Paris", "Eiffel"))
