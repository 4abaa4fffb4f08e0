"""A generated release, and tiny untrained substitutes for BERT and for a language model."""

import hashlib
import json
import random
from pathlib import Path
from typing import Any

from modeling.engine.data import LATEST_RELEASE_FORMAT

COLOURS = ["红色", "蓝色", "绿色", "黄色", "白色", "黑色"]

_QUESTION = "风筝是什么颜色？"
_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def write_release(directory: Path, records: list[dict[str, Any]], held_out: int = 2, language: str = "zh") -> Path:
    """The last `held_out` records are the test split and those before them dev, each with a separate article."""
    records = [record | {"article": {"id": f"a{index}", **record["article"]}} for index, record in enumerate(records)]
    splits = {"train": records[: -2 * held_out], "dev": records[-2 * held_out : -held_out], "test": records[-held_out:]}
    manifest: dict[str, Any] = {
        "format_version": LATEST_RELEASE_FORMAT,
        "language": language,
        "splits": {},
        "sha256": {},
    }
    directory.mkdir(parents=True)
    for name, split in splits.items():
        content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in split).encode()
        (directory / f"{name}.jsonl").write_bytes(content)
        manifest["splits"][name] = {"pairs": sum(len(record["utterances"]) - 1 for record in split)}
        manifest["sha256"][f"{name}.jsonl"] = hashlib.sha256(content).hexdigest()
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory


def generate_colour_dialogues(count: int) -> list[dict[str, Any]]:
    """Each asks for a colour that only its article states, in the sentence that best matches the question."""
    records = []
    for index in range(count):
        rng = random.Random(index)
        kite, boat = rng.sample(COLOURS, 2)
        sentences = rng.sample([f"风筝是{kite}的。", f"小船是{boat}的。", "今天天气很好。"], 3)
        utterances = [{"speaker": "A", "text": _QUESTION}, {"speaker": "B", "text": kite}]
        records.append({"id": f"d{index}", "article": {"text": "".join(sentences)}, "utterances": utterances})
    return records


def write_untrained_model(directory: Path, architecture: str) -> Path:
    """`architecture` is `Bert`, `Nli` or `Qwen3`. The tokenizer knows the characters of the colour dialogues."""
    import torch
    import transformers

    tokens = [*_SPECIAL_TOKENS, *sorted(set("".join(COLOURS) + _QUESTION))]
    sizes = {"vocab_size": len(tokens), "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    if architecture == "Bert":
        model = transformers.BertForPreTraining(transformers.BertConfig(**sizes))
    elif architecture == "Nli":
        labels = dict(enumerate(["entailment", "neutral", "contradiction"]))
        model = transformers.BertForSequenceClassification(transformers.BertConfig(id2label=labels, **sizes))
    else:
        config = transformers.Qwen3Config(num_hidden_layers=2, num_key_value_heads=1, head_dim=16, **sizes)
        model = transformers.Qwen3ForCausalLM(config)
    model.save_pretrained(directory)
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    return directory
