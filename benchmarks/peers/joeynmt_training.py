"""Times one JoeyNMT training epoch and the decoding of the test file. Arguments: a data directory and JSON options."""

import json
import sys
import time
from pathlib import Path

from joeynmt.config import parse_global_args
from joeynmt.prediction import predict, prepare
from joeynmt.training import TrainManager

directory = Path(sys.argv[1])
options = json.loads(sys.argv[2])
recipe, network = options["recipe"], options["network"]
layer_config = {"num_layers": recipe["layers"], "dropout": recipe["dropout"]}
layer_config["embeddings"] = {"embedding_dim": recipe["embedding"], "scale": network == "transformer"}
if network == "transformer":
    layer_config |= {"type": "transformer", "num_heads": recipe["heads"], "layer_norm": "pre"}
    encoder = decoder = layer_config | {"hidden_size": recipe["embedding"], "ff_size": recipe["hidden"]}
else:
    layer_config |= {"type": "recurrent", "rnn_type": network}
    encoder = layer_config | {"hidden_size": recipe["hidden"] // 2, "bidirectional": True}
    decoder = layer_config | {"hidden_size": recipe["hidden"], "attention": "luong", "init_hidden": "bridge"}
    decoder |= {"input_feeding": False, "hidden_dropout": recipe["dropout"]}
tokenizer_config = {
    "level": "word",
    "lowercase": False,
    "max_length": 500,
    "voc_file": str(directory / "vocabulary.txt"),
}
(directory / network).mkdir(exist_ok=True)
config = {
    "name": network,
    "joeynmt_version": "2.3.0",
    "model_dir": str(directory / network),
    "use_cuda": options["cuda"],
    "fp16": options["fp16"],
    "data": {
        "dataset_type": "plain",
        **{split: str(directory / name) for split, name in (("train", "train"), ("dev", "test"), ("test", "test"))},
        "src": tokenizer_config | {"lang": "source"},
        "trg": tokenizer_config | {"lang": "target"},
    },
    "training": {
        "optimizer": "adam",
        "learning_rate": recipe["schedule"]["learning_rate"],
        "scheduling": "exponential",
        "clip_grad_norm": 1.0,
        "batch_size": options["batch"],
        "batch_type": "sentence",
        "epochs": 1,
        "validation_freq": 10**9,
        "logging_freq": 10**9,
    },
    "testing": {"batch_size": options["batch"], "max_output_length": options["reply_words"], "eval_metrics": []},
    "model": {
        "tied_embeddings": True,
        "tied_softmax": network == "transformer",
        "encoder": encoder,
        "decoder": decoder,
    },
}
joey_args = parse_global_args(config, rank=0, mode="train")
model, train, _dev, test = prepare(joey_args, rank=0, mode="train")
common_args = {"model": model, "device": joey_args.device, "n_gpu": joey_args.n_gpu, "autocast": joey_args.autocast}
trainer = TrainManager(
    rank=0, model_dir=joey_args.model_dir, train_args=joey_args.train, dev_args=joey_args.test, **common_args
)
trainer._save_checkpoint = lambda *arguments: None  # only the steps are timed, on both sides

start_time = time.perf_counter()
trainer.train_and_validate(train, test)
results = {
    "parameters": sum(weight.numel() for weight in model.parameters()),
    "train": time.perf_counter() - start_time,
}


def suppress_end_token(layer, features, logits):
    logits[..., model.eos_index] = -1e9


model.decoder.output_layer.register_forward_hook(suppress_end_token)
for name, beam in options["beams"].items():
    start_time = time.perf_counter()
    predict(data=test, args=joey_args.test._replace(beam_size=beam), **common_args)
    results[name] = time.perf_counter() - start_time
print(json.dumps(results))
