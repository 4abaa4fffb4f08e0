"""Fits the weights of `duologue.text.grounding` on dev splits, and writes them to its `weights.json`.

Run `.venv/bin/python -m scripts.fit_grounding`, with the public corpora in DUOLOGUE_TEST_DATA.
"""

import json
import random
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks import grounding_data as data
from benchmarks.grounding import compute_auc
from duologue.text.grounding import grounder
from duologue.text.grounding.conflicts import compute_claim_features, find_name_claims, find_number_claims
from duologue.text.grounding.features import compute_features
from duologue.text.grounding.names import find_names
from duologue.text.grounding.support import compute_support_scores
from duologue.text.grounding.terms import encode_texts, parse_text
from duologue.text.units import fold_text

WEIGHTS_PATH = Path(grounder.__file__).with_name("weights.json")
CREDIT = (
    "Fitted by scripts/fit_grounding.py on the dev splits of KdConv (Zhou et al. 2020, Apache-2.0), DuConv (Wu et al. "
    "2019) and BEGIN (Dziri et al. 2022, CC BY 4.0), on THUCNews articles, and on model-labelled dialogues."
)
HIDDEN_UNITS = 7
MAX_ITERATIONS = 400
PROSE_WEIGHT = 15  # the few dialogues on prose are nearer to real use than the many on triples
BIAS_OFFSETS = {"number_conflict": 1.5, "name_conflict": -0.6}  # chosen on dev, for few false accusations


class ChoiceLoss:
    """A softmax over each example's candidates and "none". An example is (features, is right, weight)."""

    def __init__(self, examples):
        self.features = np.concatenate([example[0] for example in examples]).astype(np.float32)
        self._is_right = np.concatenate([example[1] for example in examples])
        self._rows = np.repeat(np.arange(len(examples)), [len(example[1]) for example in examples])
        self._weights = np.array([example[2] for example in examples])
        self._has_no_answer = np.bincount(self._rows, self._is_right) == 0

    def __call__(self, logits):
        """Returns the loss, and its gradient with respect to `logits`."""
        odds = np.exp(logits.astype(float).clip(-60, 60))
        totals = np.bincount(self._rows, odds) + 1
        right_totals = np.bincount(self._rows, odds * self._is_right) + self._has_no_answer
        errors = self._weights[self._rows] * odds * (1 / totals[self._rows] - self._is_right / right_totals[self._rows])
        return self._weights @ np.log(totals / right_totals), errors.astype(np.float32)


def minimize_regularized(compute_loss, initial_weights, regularization, bounds=None):
    def compute_total(weights):
        loss, gradient = compute_loss(weights.astype(np.float32))
        return loss + regularization * weights @ weights, gradient + 2 * regularization * weights

    options = {"maxiter": MAX_ITERATIONS}
    return minimize(compute_total, initial_weights, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_citations(examples):
    """Returns the input and output weights of one linear unit beside a few rectified ones."""
    choice_loss = ChoiceLoss(examples)
    features = choice_loss.features

    def unpack(weights):
        return weights[HIDDEN_UNITS:].reshape(HIDDEN_UNITS, -1), weights[:HIDDEN_UNITS]

    def compute_loss(weights):
        input_weights, output_weights = unpack(weights)
        hidden = input_weights @ features.T
        is_active = hidden > 0
        is_active[0] = True
        hidden *= is_active
        loss, errors = choice_loss(output_weights @ hidden)
        input_gradient = output_weights[:, None] * ((is_active * errors) @ features)
        return loss, np.concatenate([hidden @ errors, input_gradient], None)

    initial_weights = np.random.default_rng(0).normal(0, 0.15, HIDDEN_UNITS * (features.shape[1] + 1))
    return unpack(minimize_regularized(compute_loss, initial_weights, 12))


def fit_conflicts(examples):
    choice_loss = ChoiceLoss(examples)
    feature_count = choice_loss.features.shape[1]

    def compute_loss(weights):
        loss, errors = choice_loss(choice_loss.features @ weights)
        return loss, errors @ choice_loss.features

    # Each feature is evidence for a conflict, except the last, which is the bias.
    bounds = [(0, None)] * (feature_count - 1) + [(None, None)]
    return minimize_regularized(compute_loss, np.zeros(feature_count), 1, bounds)


def get_gold_sentences(article, spans):
    return np.array(
        [any(start < stop and first < end for first, stop in spans) for start, end in article.sentence_spans]
    )


def build_citation_examples(dialogue, weight, first_row=0):
    article = grounder.get_indexed_article(dialogue.article)
    pairs, utterances, _term_ids = compute_features(
        article, encode_texts(map(parse_text, dialogue.texts)), tuple(range(len(dialogue.texts)))
    )
    for row in range(first_row, len(dialogue.texts)):
        if dialogue.kinds[row] not in ("question", "guess"):  # KdConv's questions cite nothing; either is right
            features = np.hstack([pairs[:, row].T, np.tile(utterances[:, row], (pairs.shape[2], 1))])
            yield features, get_gold_sentences(article, dialogue.citations[row]), weight


def build_conflict_examples(dialogue, weight, first_row, kind):
    article = grounder.get_indexed_article(dialogue.article)
    scored = grounder.score_sentences(article, dialogue.texts)
    selections = grounder.select_sentences(article, scored)
    for row in range(first_row, len(dialogue.texts)):
        folded_text = scored.encoded.folded_texts[row]
        if kind == "number_conflict":
            claims = find_number_claims(article, folded_text, scored.encoded.quantities[row], scored.logits[row])
        else:
            claims = find_name_claims(article, dialogue.texts[row], folded_text, selections[row][:1])
        gold = get_gold_sentences(article, dialogue.citations[row])
        wrong_value = (dialogue.conflicts[row] or "").casefold()
        for claim in claims:
            value = folded_text[slice(*claim.span)]
            is_wrong = bool(wrong_value) and (wrong_value in value or value in wrong_value)
            is_right = [is_wrong and (gold[index] or not gold.any()) for index, *_ in claim.candidates]
            yield compute_claim_features(article, claim, scored.logits[row]), np.array(is_right), weight


def replace_names(dialogue, names, rng):
    """Yields the dialogue up to each utterance that has a name of a sentence that it cites, with another name."""
    for index, (text, spans) in enumerate(zip(dialogue.texts, dialogue.citations, strict=True)):
        cited_text = " ".join(dialogue.article[start:end] for start, end in spans)
        if shared_names := [name for name in list_names(text) if name in cited_text and not dialogue.conflicts[index]]:
            name = rng.choice(shared_names)
            other_name = rng.choice([other for other in rng.sample(names, 200) if other.isascii() == name.isascii()])
            texts = [*dialogue.texts[:index], text.replace(name, other_name)]
            yield dialogue._replace(texts=texts, conflicts=[None] * index + [other_name])


def isolate_utterances(dialogue, rng):
    """Yields each utterance that needs no context after small talk alone, as the first mention of the article."""
    rows = list(zip(*dialogue[1:], strict=True))
    small_talk = [row for row in rows if row[3] == "small_talk"]
    for row in rows:
        if row[3] != "pronoun":
            context = [other for other in rng.sample(small_talk, rng.randrange(len(small_talk))) if other != row]
            yield data.LabelledDialogue(dialogue.article, *map(list, zip(*context, row, strict=True)))


def list_names(text):
    return [
        text[start:end] for start, end, _kind in find_names(text, fold_text(text)) if len(fold_text(text)) == len(text)
    ]


def fit_support():
    rows = data.load_begin("dev")
    counts = []
    for knowledge, message, reply, _label in rows:
        article = grounder.get_indexed_article(knowledge)
        scored = grounder.score_sentences(article, [message, reply])
        counts.append(grounder.count_cited_support(article, scored, grounder.select_sentences(article, scored))[:, 1])
    grid = product((0.25, 0.5, 1, 2, 4), (0, 0.15, 0.3), (0, 3, 6, 12), (0.5, 1, 2))
    labels = [row[3] for row in rows]
    return max(grid, key=lambda weights: compute_auc(compute_support_scores(np.array(counts).T, weights), labels))


def main():
    rng = random.Random(0)
    weights = {"credit": CREDIT}

    def save_weights(name, values):
        weights[name] = np.round(values, 3).tolist()
        lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in weights.items())
        WEIGHTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        grounder.load_weights.cache_clear()

    kdconv, duconv, cases = data.load_kdconv("dev"), data.load_duconv("dev"), data.load_cases("dev")
    news = [text for text in data.load_news()[::2] if len(text) < 1500]  # the benchmark takes the other half
    on_news = data.replace_articles(kdconv[::3] + cases * 4, news, rng)
    on_other_kdconv = data.replace_articles(kdconv * 2, [dialogue.article for dialogue in kdconv], rng)
    names = [name for case in cases for text in case.texts for name in list_names(text)] * 3

    def weigh_whole(dialogues, weight):
        return [(dialogue, weight, 0) for dialogue in dialogues]

    def weigh_changed(change, dialogues, weight):
        changed = (changed for dialogue in dialogues for changed in change(dialogue, rng=rng))
        return [(dialogue, weight, len(dialogue.texts) - 1) for dialogue in changed]

    related = (
        weigh_whole(kdconv, 1)
        + weigh_whole(cases, PROSE_WEIGHT)
        + weigh_changed(isolate_utterances, cases, PROSE_WEIGHT)
    )
    sources = related + weigh_whole(on_news + on_other_kdconv, 1) + weigh_changed(data.change_numbers, kdconv, 0.3)
    sources += weigh_changed(data.change_numbers, duconv * 2, 1)
    input_weights, output_weights = fit_citations(
        [row for source in sources for row in build_citation_examples(*source)]
    )
    save_weights("citation_input", input_weights)
    save_weights("citation_output", output_weights)
    change_name = partial(replace_names, names=names)
    changed_by_kind = {
        "number_conflict": weigh_changed(data.change_numbers, duconv * 2 + kdconv[::5] + cases * 5, 1),
        "name_conflict": weigh_changed(change_name, cases * 4 + kdconv[::5], 1),
    }
    for kind, changed in changed_by_kind.items():
        sources = (
            related + weigh_whole(duconv, 3) + weigh_whole(on_news, 1) + weigh_whole(on_other_kdconv, 0.1) + changed
        )
        examples = [row for source in sources for row in build_conflict_examples(*source, kind)]
        values = fit_conflicts(examples)
        values[-1] += BIAS_OFFSETS[kind]
        save_weights(kind, values)
    save_weights("support", fit_support())


if __name__ == "__main__":
    main()
