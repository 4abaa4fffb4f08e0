import json
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus.releases.chat import ChatConverter
from corpus.releases.options import ChatOptions
from duologue.files.storage import extract_stored_directory
from modeling.engine.hub import load_tokenizer
from tests.corpus.test_releases import FORMATS, create_test_release, read_directory_files
from tests.modeling.test_pretrained import SMALL_CHECKPOINT
from tests.support.data import ARTICLES, MATCH_REPORT, build_dialogue_record, find_sentence
from tests.support.forms import RenderedForm
from tests.support.projects import add_dialogues, create_client
from tests.support.requirements import download_model_or_skip
from tests.support.site import run_job_inline


def read_examples(directory):
    return [json.loads(line) for path in sorted(directory.glob("*.jsonl")) for line in path.read_bytes().splitlines()]


@pytest.fixture
def release(project, tmp_path):
    records = [build_dialogue_record(number, ARTICLES[number]) for number in range(5)]
    add_dialogues(project, [*records, build_dialogue_record(9, MATCH_REPORT, list("一二三四五"))])
    return create_test_release(project, output_directory=tmp_path / "release", formats=FORMATS)


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer(str(download_model_or_skip(SMALL_CHECKPOINT)))


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_export_equals_the_format_in_the_release(release, cli, tmp_path, format_name):
    assert cli.json("release", "export", "release", "--format", format_name, "--out", "out")["dialogues"] == 6
    assert read_directory_files(tmp_path / "out") == read_directory_files(tmp_path / "release" / format_name)


@pytest.mark.parametrize(
    ("speaker", "expected"), [("b", ["一二三四"]), ("a", ["二三四五"]), ("both", ["一二三四", "二三四五"])]
)
def test_either_speaker_can_be_the_assistant(release, cli, tmp_path, speaker, expected):
    options = ["--assistant-speaker", speaker, "--system-template", '{"k": 1} {title}|{article}']
    cli.json("release", "export", "release", "--format", "chat", "--out", "out", *options)
    chats = [example["messages"] for example in read_examples(tmp_path / "out") if example["id"] == "d9"]
    assert ["".join(message["content"] for message in messages[1:]) for messages in chats] == expected
    for messages in chats:
        assert [message["role"] for message in messages] == ["system", *2 * ["user", "assistant"]]
        assert messages[0]["content"] == f'{{"k": 1}} {MATCH_REPORT["title"]}|{MATCH_REPORT["text"]}'
    info = json.loads((tmp_path / "out/dataset_info.json").read_bytes())["duologue_dev"]
    assert (info["file_name"], info["formatting"], info["tags"]["role_tag"]) == ("dev.jsonl", "sharegpt", "role")


def test_bad_options_and_a_corrupt_release_write_nothing(release, cli, tmp_path):
    (tmp_path / "release/test.jsonl").write_text("{}")
    for options, expected in [
        (["chat", "--system-template", "{artcle}"], "no {artcle}"),
        (["chat", "--max-tokens", "100"], "--tokenizer"),
        (["parquet", "--assistant-speaker", "a"], "--format chat"),
        (["chat"], "test.jsonl is missing or corrupt"),
    ]:
        completed = cli.run("release", "export", "release", "--out", "out", "--format", *options)
        assert completed.returncode == 2 and expected in completed.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["release"]
    assert "--project is given 2 times" in cli.run("release", "create", "--out", "x", *2 * ["--project", "main"]).stderr


def test_replies_without_their_article_need_a_warning_or_a_confirmation(cast, cli):
    add_dialogues(cast.project, [build_dialogue_record(0, MATCH_REPORT, ["看球了吗", "云岭队5-0战胜海湾队"])])
    completed = cli.run(
        "release", "create", "--project", "main", "--out", "bare", "--no-article-text", "--format", "chat"
    )
    assert "invent facts" in completed.stderr
    completed = cli.run("release", "export", "bare", "--format", "chat", "--out", "out", "--json")
    assert "leaves out article texts" in completed.stderr
    assert json.loads(completed.stdout)["replies_without_article"] == 1

    client = create_client(cast.admin)
    form = RenderedForm(
        client.get(f"/p/{cast.project.pk}/releases/{cast.project.releases.get().pk}/export/"), "format_name"
    )
    response = form.submit()
    assert "invent facts" in response.text and not cast.project.jobs.filter(kind="export_release").exists()
    RenderedForm(response, "format_name").submit(without_article="on")
    run_job_inline(cast.project.jobs.get(kind="export_release"))
    with extract_stored_directory(cast.project.uploads.get().files[0]["key"]) as directory:
        assert len(read_examples(directory)) == 1


@pytest.mark.slow
@settings(max_examples=40)
@given(st.integers(60, 900), st.integers(0, 1000))
def test_windows_fit_keep_each_reply_once_and_hold_what_it_cites(tokenizer, max_tokens, seed):
    rng = random.Random(seed)
    record = build_dialogue_record(0, MATCH_REPORT, [f"{n}:" + "好" * rng.randrange(30) for n in range(14)]) | {
        "scenario": ""
    }
    phrases = {}
    for utterance in record["utterances"]:
        phrases[utterance["text"]] = rng.sample(["5-0", "帽子戏法", "2009", "班车"], rng.randrange(3))
        utterance["citations"] = [find_sentence(MATCH_REPORT["text"], phrase) for phrase in phrases[utterance["text"]]]
    converter = ChatConverter({"language": "zh"}, ChatOptions(max_tokens=max_tokens), tokenizer)
    replies = []
    for example in converter.convert(record):
        system, *messages = example["messages"]
        assert len(tokenizer.apply_chat_template(example["messages"])["input_ids"]) <= max_tokens
        replies += [message["content"] for message in messages[1::2]]
        assert all(phrase in system["content"] for message in messages[1::2] for phrase in phrases[message["content"]])
    assert replies == [utterance["text"] for utterance in record["utterances"][1::2] if utterance["text"] in replies]
    assert converter.counts["replies_too_long"] == 7 - len(replies) and (max_tokens < 500 or len(replies) == 7)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_trl_trains_on_an_export_without_truncating_it(release, tokenizer, cli, tmp_path):
    import datasets
    import transformers
    import trl

    options = ["--max-tokens", 1024, "--tokenizer", tokenizer.name_or_path]
    result = cli.json("release", "export", "release", "--format", "chat", "--out", "out", *options)
    assert result["examples"] > result["dialogues"] and result["replies"] == 52
    dataset = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    arguments = trl.SFTConfig(
        tmp_path / "model", max_steps=1, per_device_train_batch_size=1, use_cpu=True, bf16=False, save_strategy="no"
    )
    trainer = trl.SFTTrainer(
        transformers.LlamaForCausalLM(config), arguments, train_dataset=dataset, processing_class=tokenizer
    )
    assert [len(row["input_ids"]) for row in trainer.train_dataset] == [
        len(tokenizer.apply_chat_template(row["messages"])["input_ids"]) for row in dataset
    ]
    outcome = trainer.train()
    assert outcome.global_step == 1 and math.isfinite(outcome.training_loss)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_trl_trains_on_a_releases_preferences_unchanged(project, tokenizer, tmp_path):
    import datasets
    import transformers
    import trl

    record = build_dialogue_record(1, MATCH_REPORT, list("一二三四"))
    for index in (0, 2):
        record["utterances"][index] |= {"written_by": "model", "rejected_text": "不好"}
    add_dialogues(project, [record])
    create_test_release(project, output_directory=tmp_path / "release")
    dataset = datasets.load_dataset(str(tmp_path / "release"), "preference", cache_dir=str(tmp_path / "cache"))["train"]
    assert (dataset.column_names, dataset.num_rows) == (["prompt", "chosen", "rejected"], 2)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    arguments = trl.DPOConfig(
        tmp_path / "model", max_steps=1, per_device_train_batch_size=1, use_cpu=True, bf16=False, save_strategy="no"
    )
    models = [transformers.LlamaForCausalLM(config) for _index in range(2)]
    outcome = trl.DPOTrainer(*models, arguments, train_dataset=dataset, processing_class=tokenizer).train()
    assert outcome.global_step == 1 and math.isfinite(outcome.training_loss)
