import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modeling.engine.batching import build_shuffled_batches, build_token_batch
from modeling.engine.data import Pair
from modeling.engine.decoding import beam_search, greedy_search
from modeling.engine.hardware import Hardware
from modeling.engine.models.seq2seq import NETWORK_FACTORIES, Seq2Seq, build_vocabulary
from modeling.engine.networks.base import Dropout
from modeling.engine.networks.pointer import PointerNetwork
from modeling.engine.optimizer import OptimizerLoop
from modeling.engine.presets import NETWORK_RECIPES, RERANKER_RECIPES
from modeling.engine.run_context import RunContext
from modeling.engine.settings import Settings
from modeling.engine.vocabulary import END, START, UNKNOWN, Vocabulary
from tests.support.data import MARATHON_UTTERANCES

CPU = Hardware(torch.device("cpu"), bf16=False)
PAIRS = [
    Pair("d", index, "a", MARATHON_UTTERANCES[max(index - 3, 0) : index], MARATHON_UTTERANCES[index])
    for index in range(1, 9)
]

parametrize_networks = pytest.mark.parametrize("name", NETWORK_FACTORIES)


def build_untrained_network(name, seed=0, vocabulary_size=12):
    """Two layers, and weights large enough that its replies differ in words and in length."""
    torch.manual_seed(seed)
    network = NETWORK_FACTORIES[name](replace(NETWORK_RECIPES[name, "tiny"], layers=2), vocabulary_size).double().eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.5)

    def randomize_end_logit(layer, features, logits):
        logits[:, END] = logits[:, END + 1 :].amax(1) + (200 * features[0][:, 0]).sin() - 0.6

    network.output.register_forward_hook(randomize_end_logit)
    return network.requires_grad_(False)


def generate_token_rows(seed, count=9):
    rng = random.Random(seed)
    return [rng.choices(range(END + 1, 12), k=rng.randint(1, 14)) for _ in range(count)]


def build_seq2seq(name, hardware=CPU):
    torch.manual_seed(0)
    vocabulary = build_vocabulary(PAIRS, "zh", 1000)
    recipe = replace(NETWORK_RECIPES[name, "tiny"], dropout=0)
    return Seq2Seq(
        NETWORK_FACTORIES[name](recipe, len(vocabulary.words)).to(hardware.device), vocabulary, hardware
    ), recipe


@parametrize_networks
def test_network_overfits_a_tiny_dataset(name):
    model, recipe = build_seq2seq(name)
    loop = OptimizerLoop(model.network, model.build_examples(PAIRS), recipe.schedule, CPU)
    for _step in range(60):
        loop.take_step(np.arange(len(PAIRS)), 1e-2)
    assert (
        model.generate_replies(PAIRS, beam=1) == model.generate_replies(PAIRS, beam=4) == [pair.reply for pair in PAIRS]
    )


@parametrize_networks
def test_beam_one_is_greedy_and_batching_changes_no_reply(name):
    lengths = set()
    for seed in range(4):
        network = build_untrained_network(name, seed)
        rows = generate_token_rows(seed)
        greedy_replies = greedy_search(network, build_token_batch(rows, CPU), 8)
        assert greedy_replies == beam_search(network, build_token_batch(rows, CPU), 8, 1)
        assert greedy_replies == [greedy_search(network, build_token_batch([row], CPU), 8)[0] for row in rows]
        beam_replies = beam_search(network, build_token_batch(rows, CPU), 8, 3)
        assert beam_replies == [beam_search(network, build_token_batch([row], CPU), 8, 3)[0] for row in rows]
        lengths |= set(map(len, greedy_replies + beam_replies))
    assert len(lengths) > 2 and min(lengths) > 0


@parametrize_networks
def test_beam_wider_than_the_vocabulary_finds_the_most_probable_reply(name):
    network = build_untrained_network(name)
    source = build_token_batch(generate_token_rows(0, 1), CPU)

    def compute_log_probability(first, second):
        logits = network.output(network(source, build_token_batch([[START, first]], CPU)))
        logits[0, : END + 1] = logits[1, :END] = -torch.inf
        return logits.log_softmax(1)[[0, 1], [first, second]].sum()

    replies = [(first, second) for first in range(END + 1, 12) for second in range(END, 12)]
    best_reply = max(replies, key=lambda reply: compute_log_probability(*reply))
    assert beam_search(network, source, 2, 20) == [[token for token in best_reply if token != END]]


@parametrize_networks
def test_cached_steps_and_padded_batches_equal_unbatched_teacher_forcing(name):
    network = build_untrained_network(name)
    inputs = generate_token_rows(1)
    targets = generate_token_rows(2)
    unbatched = [
        network(build_token_batch([source], CPU), build_token_batch([target], CPU))
        for source, target in zip(inputs, targets, strict=True)
    ]
    torch.testing.assert_close(
        network(build_token_batch(inputs, CPU), build_token_batch(targets, CPU)), torch.cat(unbatched)
    )
    state = network.encode(build_token_batch(inputs[:1], CPU))
    for position, token in enumerate(targets[0]):
        features, state = network.decode_step(torch.tensor([token]), position, state)
        torch.testing.assert_close(features[0], unbatched[0][position])


@parametrize_networks
def test_the_loss_never_reads_a_value_back_from_the_device(name):
    model, _recipe = build_seq2seq(name, Hardware(torch.device("meta"), bf16=False))  # a device that holds no values
    pairs = [pair._replace(context=["好"], reply="好" * index) for index, pair in enumerate(PAIRS[:2])]
    model.build_examples(pairs).loss_function([0, 1]).backward()
    assert all(weight.grad.is_meta for weight in model.network.parameters())


@parametrize_networks
@pytest.mark.filterwarnings("ignore:TF32")
def test_bf16_and_accumulation_give_the_gradients_of_a_whole_fp32_batch(name):
    def compute_gradients(hardware, micro_batch_count):
        model, recipe = build_seq2seq(name, hardware)
        loop = OptimizerLoop(model.network, model.build_examples(PAIRS), recipe.schedule, hardware)
        loop.take_step(np.arange(8), 1e-2, micro_batch_count)
        return torch.cat([10 * state["exp_avg"].flatten() for state in loop.optimizer.state.values()])  # beta1 is 0.9

    torch.testing.assert_close(compute_gradients(CPU, 3), compute_gradients(CPU, 1))
    with torch.backends.mkldnn.flags(enabled=False):  # its bf16 kernels exist only on some processors
        assert (
            torch.cosine_similarity(compute_gradients(replace(CPU, bf16=True), 1), compute_gradients(CPU, 1), 0) > 0.99
        )


def test_dropout_zeroes_a_fraction_p_and_preserves_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(301, 333))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.3, 1), abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(1, 30)), min_size=1, max_size=400), st.integers(1, 9))
def test_batches_contain_each_example_once(lengths, batch_size):
    batches = build_shuffled_batches(np.array(lengths), batch_size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // batch_size)


def test_rare_chinese_word_is_split_into_characters_and_latin_words_keep_their_space():
    vocabulary = Vocabulary.from_texts(["我喜欢Taylor Swift。", "我喜欢马拉松。"], "zh", 100)
    assert vocabulary.decode(vocabulary.encode("Taylor Swift喜欢拉马。")) == "Taylor Swift喜欢拉马。"
    assert "马拉松" not in vocabulary.words and vocabulary.encode("鲸") == [UNKNOWN]


def test_paper_preset_has_the_published_hyperparameters():
    recipes = [NETWORK_RECIPES[name, "paper"] for name in ("gru", "lstm", "transformer")]
    assert [
        (recipe.layers, recipe.embedding, recipe.hidden, recipe.heads, recipe.schedule.learning_rate)
        for recipe in recipes
    ] == [(1, 300, 800, 0, 5e-5), (2, 500, 500, 0, 1e-3), (6, 1024, 4096, 16, 5e-4)]
    assert (RERANKER_RECIPES["paper"].candidates, RERANKER_RECIPES["paper"].layers) == (10, 12)


def test_the_pointer_network_decodes_step_by_step_as_it_is_trained():
    torch.manual_seed(0)
    network = PointerNetwork(NETWORK_RECIPES["copy", "tiny"], 10).eval()  # ids 10 and 11 can only be copied
    source = build_token_batch(generate_token_rows(0), CPU)
    target = build_token_batch([[START, *row[:4], 5, 6, 5, 6][:5] for row in generate_token_rows(0)], CPU)
    expected = network(source, target).unflatten(0, target.ids.shape)
    torch.testing.assert_close(expected.exp().sum(2), torch.ones(target.ids.shape))
    state = network.encode(source)
    for position in range(5):
        log_probs, state = network.decode_step(target.ids[:, position], position, state)
        torch.testing.assert_close(log_probs, expected[:, position], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "preset", "uses_bf16"), [("gru", "small", False), ("lstm", "small", True), ("gru", "paper", True)]
)
def test_a_cpu_uses_bf16_only_where_that_is_faster(model, preset, uses_bf16, monkeypatch):
    monkeypatch.setattr("modeling.engine.hardware.select_device", lambda: replace(CPU, bf16=True))
    assert RunContext(None, Settings(model, preset=preset), None).hardware.bf16 == uses_bf16
