"""Pairs a second in training and decoding, beside JoeyNMT 2.3 on the same words, sizes and batch.

The GRU and LSTM are the paper's; the Transformer has 3+3 layers, 512 wide, unless --paper-transformer is given.
Every decoded reply is forced to 20 words, since two briefly trained models would stop at different lengths.
"""

import json
import random
import subprocess
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import support
from modeling.engine.batching import build_shuffled_batches
from modeling.engine.data import MAX_CONTEXT_UTTERANCES, Pair
from modeling.engine.hardware import select_device
from modeling.engine.models.seq2seq import NETWORK_FACTORIES, Seq2Seq, build_vocabulary
from modeling.engine.optimizer import OptimizerLoop
from modeling.engine.presets import NETWORK_RECIPES
from modeling.engine.vocabulary import END, Vocabulary

REPLY_WORDS, BEAMS = 20, {"greedy": 1, "beam_5": 5}
VOCABULARY_SIZE = 30_000
PEER_REQUIREMENTS = ("joeynmt==2.3.0", "importlib_metadata", *support.pin_installed("torch"))


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def time_duologue(network, recipe, vocabulary, train_pairs, test_pairs, hardware):
    model = Seq2Seq(NETWORK_FACTORIES[network](recipe, len(vocabulary.words)).to(hardware.device), vocabulary, hardware)
    examples = model.build_examples(train_pairs)
    loop = OptimizerLoop(model.network, examples, recipe.schedule, hardware)

    def train_epoch():
        for rows in build_shuffled_batches(examples.lengths, recipe.schedule.batch, np.random.default_rng(0)):
            loop.take_step(rows, recipe.schedule.learning_rate)

    def suppress_end_token(layer, features, logits):
        logits[:, END] = -1e9

    results = {
        "parameters": sum(weight.numel() for weight in loop.weights.values()),
        "train": measure_seconds(train_epoch),
    }
    model.network.output.register_forward_hook(suppress_end_token)
    for name, beam in BEAMS.items():
        results[name] = measure_seconds(
            lambda beam=beam: model.generate_replies(test_pairs, beam=beam, max_length=REPLY_WORDS)
        )
    return results


def time_joeynmt(network, recipe, vocabulary, train_pairs, test_pairs, hardware, python, *, fp16):
    model = Seq2Seq(None, vocabulary, hardware)
    script = Path(__file__).parent / "peers/joeynmt_training.py"
    config = {"network": network, "recipe": asdict(recipe), "batch": recipe.schedule.batch, "cuda": hardware.is_gpu}
    config["fp16"] = fp16
    # JoeyNMT adds the start and end tokens itself.
    encoders = {
        "source": lambda pair: model.encode_source(pair)[:-1],
        "target": lambda pair: model.encode_target(pair)[1:-1],
    }
    with tempfile.TemporaryDirectory() as directory:
        vocabulary_text = "".join(f"w{token_id}\n" for token_id in range(len(vocabulary.words)))
        Path(directory, "vocabulary.txt").write_text(vocabulary_text)
        for name, pairs in (("train", train_pairs), ("test", test_pairs)):
            for side, encode in encoders.items():
                lines = (" ".join(f"w{token_id}" for token_id in encode(pair)) + "\n" for pair in pairs)
                Path(directory, f"{name}.{side}").write_text("".join(lines))
        command = [python, script, directory, json.dumps(config | {"reply_words": REPLY_WORDS, "beams": BEAMS})]
        process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def main():
    args = support.parse_options(
        __doc__, pairs=3200, test_pairs=128, batch=64, networks="gru,lstm,transformer", paper_transformer=False,
        no_peer=False, peer_python="",
    )  # fmt: skip
    utterances = support.load_utterances()
    rng = random.Random(0)
    reply_indexes = rng.choices(range(MAX_CONTEXT_UTTERANCES, len(utterances)), k=args.pairs + args.test_pairs)
    pairs = [
        Pair("", 2, "", utterances[index - MAX_CONTEXT_UTTERANCES : index], utterances[index])
        for index in reply_indexes
    ]
    train_pairs, test_pairs = pairs[: args.pairs], pairs[args.pairs :]
    default_hardware = select_device()
    vocabulary = build_vocabulary(train_pairs, "zh", VOCABULARY_SIZE)
    if args.paper_transformer:  # the paper's corpus fills the vocabulary, and these utterances do not
        unused_words = [f"<unused{index}>" for index in range(len(vocabulary.words), VOCABULARY_SIZE)]
        vocabulary = Vocabulary(vocabulary.words + unused_words, "zh")
    results = {"hardware": str(default_hardware), "words": len(vocabulary.words)}
    precisions = {"bf16" if default_hardware.bf16 else "fp32": default_hardware}
    if default_hardware.bf16 and not default_hardware.is_gpu:  # many CPUs lack bf16
        precisions = {"fp32": replace(default_hardware, bf16=False), **precisions}

    def compute_rates(timings):
        counts = {"train": len(train_pairs), **dict.fromkeys(BEAMS, len(test_pairs))}
        return timings | {name: round(count / timings[name], 1) for name, count in counts.items()}

    networks = args.networks.split(",")
    peer_precisions = ["fp32", "fp16"] if default_hardware.is_gpu else ["fp32"]
    for network in networks:
        recipe = NETWORK_RECIPES[network, "paper"]
        recipe = replace(recipe, schedule=replace(recipe.schedule, batch=args.batch))
        if network == "transformer" and not args.paper_transformer:
            recipe = replace(recipe, embedding=512, hidden=2048, layers=3, heads=8)
        task = network, recipe, vocabulary, train_pairs, test_pairs
        rates_by_setup = {name: compute_rates(time_duologue(*task, hardware)) for name, hardware in precisions.items()}
        results[network] = rates_by_setup
        if not args.no_peer:
            python = args.peer_python or support.create_peer_environment("joeynmt", *PEER_REQUIREMENTS)
            for name in peer_precisions:
                rates_by_setup[f"joeynmt_{name}"] = compute_rates(
                    time_joeynmt(*task, default_hardware, python, fp16=name == "fp16")
                )
            phases = ("train", *BEAMS)
            peer_rates = {
                phase: max(rates_by_setup[f"joeynmt_{name}"][phase] for name in peer_precisions) for phase in phases
            }
            for name in precisions:
                rates_by_setup[f"ratio_{name}"] = {
                    phase: round(rates_by_setup[name][phase] / peer_rates[phase], 2) for phase in phases
                }
    if not args.no_peer:
        for name in precisions:
            min_ratio = min(results[network][f"ratio_{name}"]["train"] for network in networks)
            results[f"ratio_{name}"] = results["ratio"] = min_ratio
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
