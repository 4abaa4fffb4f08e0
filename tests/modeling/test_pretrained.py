"""These tests download SmolLM2-135M-Instruct once. Most use a far smaller, untrained model with its tokeniser."""

import json
import shutil

import pytest
import torch
import transformers

from duologue.errors import BadInput
from modeling.engine import hub
from modeling.engine.data import Pair, open_release
from modeling.engine.models import build_model
from modeling.engine.models.pretrained import LanguageModel
from modeling.engine.prompts import build_prompt, extract_reply
from modeling.engine.run_context import RunContext
from modeling.engine.selftest.fixtures import write_release
from modeling.engine.settings import Settings
from tests.support.data import build_dialogue_record
from tests.support.releases import build_short_dialogues, read_reply_rows, run_tiny_benchmark
from tests.support.requirements import download_model_or_skip

SMALL_CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["chat", "plain"])
def checkpoint(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokenizer = transformers.AutoTokenizer.from_pretrained(download_model_or_skip(SMALL_CHECKPOINT))
    sizes |= {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "initializer_range": 0.3}
    if request.param == "chat":  # the default checkpoint's architecture
        config = transformers.Qwen3Config(intermediate_size=16, num_key_value_heads=1, head_dim=8, **sizes)
    else:  # learned position embeddings, fewer than a prompt has tokens
        config = transformers.GPT2Config(max_position_embeddings=200, **sizes)
        tokenizer.chat_template = None
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture
def release_directory(tmp_path):
    return write_release(tmp_path / "release", build_short_dialogues(8, utterance_count=3))


def build_run_context(release, output_directory, checkpoint, **settings):
    return RunContext(
        open_release(release),
        Settings("pretrained", preset="tiny", checkpoint=str(checkpoint), **settings),
        output_directory,
    )


def test_downloaded_model_answers_from_the_article_only_with_doc(tmp_path):
    download_model_or_skip(SMALL_CHECKPOINT)
    utterances = ["Hi!", "Hello!", "What is the name of the dog in it?", "Its name is Biscuit."]
    record = build_dialogue_record(0, {"text": "The dog's name is Biscuit."}, utterances) | {"scenario": ""}
    release = write_release(tmp_path / "release", [record] * 3, held_out=1, language="en")
    for with_doc in (False, True):
        run_tiny_benchmark(
            release, tmp_path / str(with_doc), "pretrained", checkpoint=SMALL_CHECKPOINT, with_doc=with_doc
        )
    assert ["Biscuit" in read_reply_rows(tmp_path / name)[-1]["reply"] for name in ("False", "True")] == [False, True]


def test_the_loss_is_on_the_reply_only_and_padding_changes_nothing(release_directory, tmp_path, checkpoint):
    run_context = build_run_context(release_directory, tmp_path, checkpoint, tuning="full")
    model = LanguageModel(run_context)
    pairs = [*run_context.train_pairs[:3], Pair("", 1, "", ["嗯"], "好")]

    def compute_unbatched_loss(pair):
        prompt = model.encode_prompt(pair)
        target = model.encode_target(pair)
        labels = torch.tensor([[-100] * len(prompt) + target])
        return model.model(torch.tensor([prompt + target]), labels=labels).loss * len(target)

    expected_loss = sum(map(compute_unbatched_loss, pairs))
    torch.testing.assert_close(model.build_examples(pairs).loss_function(range(4)), expected_loss)
    if not run_context.hardware.bf16:
        assert model.generate_replies(pairs) == [model.generate_replies([pair])[0] for pair in pairs]


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_tuned_model_is_saved_as_safetensors_and_reloads(release_directory, tmp_path, checkpoint, tuning):
    record = run_tiny_benchmark(
        release_directory, tmp_path / "run", "pretrained", checkpoint=str(checkpoint), tuning=tuning, with_doc=True
    )
    assert (record["training"]["parameters"] < 2000) == (tuning == "lora") and record["training"]["step"] == 2
    assert list((tmp_path / "run/model").glob("*.safetensors")) and not list((tmp_path / "run/model").glob("*.bin"))
    reloaded = build_run_context(release_directory, tmp_path / "run", checkpoint, tuning=tuning, with_doc=True)
    assert build_model(reloaded)(reloaded.release.read_pairs("test")) == [
        row["reply"] for row in read_reply_rows(tmp_path / "run")
    ]
    tuned = LanguageModel(reloaded)
    untuned = LanguageModel(build_run_context(release_directory, tmp_path, checkpoint, with_doc=True))
    tuned_loss = tuned.build_examples(reloaded.train_pairs).loss_function(range(8))
    untuned_loss = untuned.build_examples(reloaded.train_pairs).loss_function(range(8))
    assert tuned_loss < untuned_loss


def test_checkpoint_with_custom_code_or_pickles_is_rejected(release_directory, tmp_path, checkpoint):
    custom, pickled = (shutil.copytree(checkpoint, tmp_path / name) for name in ("custom", "pickled"))
    (custom / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    (custom / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": auto_map}))
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    for directory, message in ((custom, "requires custom code, which is never run"), (pickled, "safetensors")):
        with pytest.raises(BadInput, match=message):
            run_tiny_benchmark(release_directory, tmp_path / "run", "pretrained", checkpoint=str(directory))
    assert not (tmp_path / "ran").exists()


def test_old_architecture_with_bert_tokenizer_and_out_of_range_eos_token_is_tuned(release_directory, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(download_model_or_skip(hub.get_bert_spec("zh").name))
    config = transformers.BloomConfig(vocab_size=len(tokenizer), hidden_size=8, n_layer=1, n_head=1, eos_token_id=50256)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "old")
    tokenizer.save_pretrained(tmp_path / "old")
    record = run_tiny_benchmark(
        release_directory, tmp_path / "run", "pretrained", checkpoint=str(tmp_path / "old"), tuning="full"
    )
    assert record["training"]["step"] == 2


def test_prompt_ends_with_the_label_of_the_replying_speaker():
    pair = Pair("d", 2, "a", ["你好\n呀", "吃了吗"], "", "文章正文")
    assert build_prompt(pair, "zh", with_doc=False, max_characters=99).endswith("对话：\n乙：你好 呀\n甲：吃了吗\n乙：")
    assert "文章正文" in build_prompt(pair, "zh", with_doc=True, max_characters=99)
    prompt = build_prompt(pair._replace(speakers="AAB"), "zh", with_doc=False, max_characters=99)
    assert prompt.endswith("甲：你好 呀\n甲：吃了吗\n乙：")
    assert extract_reply("\n乙：吃过了。\n甲：吃的什么？", "zh") == "吃过了。"
