"""Fits the models of `annotation.content_flags.classifier`, and writes them to its `weights.json`.

Run `.venv/bin/python -m scripts.fit_flags`, with the public corpora in DUOLOGUE_TEST_DATA.
"""

import json
import random
import re
import zipfile
from collections import Counter
from pathlib import Path
from zlib import crc32

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from annotation.content_flags import classifier, task_reference
from benchmarks import grounding_data
from duologue.text.units import fold_text
from tests.support.data import PUBLIC_DATA

CASES_PATH = Path(__file__).parent.parent / "benchmarks/flag_cases/train.jsonl"
CREDIT = (
    "Fitted by scripts/fit_flags.py on model-labelled cases, with negatives from KdConv (Zhou et al. 2020, "
    "Apache-2.0), DuConv (Wu et al. 2019), CMU DoG (Zhou, Prabhumoye and Black 2018) and THUCNews."
)
# Logits, chosen on dev.jsonl, the demo's dialogues, KdConv's test split and CMU DoG's validation part.
THRESHOLDS = {
    "zh": {"task_reference": -0.3, "generated_text": -0.7},
    "en": {"task_reference": 0.0, "generated_text": 0.3},
}
REGULARIZATION = 0.25
CONCEPT_SCALE = 2.5  # a larger feature value means a weaker penalty, so concepts are preferred to n-grams
CLEAN_WEIGHT = 2
MIN_COUNT = 3
MIN_WEIGHT = 0.05
UNKNOWN = "possible_task_talk"
# CMU DoG's workers do talk about their task, so an utterance that matches is not a reliable negative.
POSSIBLE_TASK_TALK = re.compile(
    r"\b(?:doc|documents?|chat\w*|convo|conversations?|instruct\w+|tasks?|submit\w*|turns|responses|messages|prompt|"
    r"(?:this|the|these) hits?|supposed? to|paragraphs?|passage|sections?|button|finish\w*|bonus|user ?\d|survey|"
    r"info\w*|summary|synopsis|description|article|given|provided|partner|enough|"
    r"we (?:\w+ )?(?:done|need|have to|end))\b"
)


def load_cmu_dog(part):
    """`fit` is half of the dialogues, and `validation` and `test` a quarter each. Duplicates share a part."""
    with zipfile.ZipFile(PUBLIC_DATA / "cmu-dog.zip") as archive:
        names = [name for name in archive.namelist() if "/Conversations/" in name and name.endswith(".json")]
        return [
            [message["text"] for message in json.loads(archive.read(name))["history"]]
            for stem, name in sorted({Path(name).stem: name for name in names}.items())
            if ("fit", "fit", "validation", "test")[crc32(stem.encode()) % 4] == part
        ]


def load_negatives(language):
    """Returns (folded text, kind) for each corpus utterance. DuConv's first 500 dialogues are held out."""
    cases = grounding_data.load_cases("dev")
    dialogues = [row.texts for row in cases if row.article[:9].isascii() == (language == "en")]
    if language == "zh":
        dialogues += [row.texts for row in grounding_data.load_kdconv("dev") + grounding_data.load_duconv("test")]
        dialogues += [re.findall("[^。！？]{8,48}[。！？]", text)[:12] for text in grounding_data.load_news()[::2]]
    else:
        dialogues += load_cmu_dog("fit")
    texts = {text: text for dialogue in dialogues for text in map(fold_text, dialogue)}
    task_talk = dict(task_reference.CUES.find_cues(texts, str))
    return [(text, UNKNOWN if text in task_talk or POSSIBLE_TASK_TALK.search(text) else "clean") for text in texts]


def build_examples(cases, negatives):
    """Returns (features, token count, kind, weight) for each text."""
    rng = random.Random(0)
    clean_texts = [fold_text(case["text"]) for case in cases if case["kind"] == "clean"]
    rows = [(text, kind, 1) for text, kind in negatives]
    for case in cases:
        text = fold_text(case["text"])
        rows.append((text, case["kind"], CLEAN_WEIGHT if case["kind"] == "clean" else 1))
        # Small talk in the same utterance must not change its label.
        rows.append((" ".join(rng.sample([text, rng.choice(clean_texts)], 2)), case["kind"], 0.3))
    token_rows = ((classifier.split_tokens(text)[: classifier.WINDOW_LENGTH], *rest) for text, *rest in rows)
    return [(classifier.extract_features(tokens), len(tokens), *rest) for tokens, *rest in token_rows]


def get_feature_scale(name):
    return CONCEPT_SCALE if name.isupper() and "+" not in name else 1


def fit_model(examples, kind, threshold):
    """Logistic regression. Only concepts and n-grams of positive cases get a weight, so no corpus text is stored."""
    if kind == "task_reference":
        examples = [example for example in examples if example[2] != UNKNOWN]
    feature_sets, token_counts, kinds, example_weights = zip(*examples, strict=True)
    labels = np.array(kinds) == kind
    counts = Counter(name for features, label in zip(feature_sets, labels, strict=True) if label for name in features)
    counts.update(name for features in feature_sets for name in features if name.isupper())
    names = sorted(name for name, count in counts.items() if count >= MIN_COUNT)
    indexes = {name: index for index, name in enumerate(names)}
    scales = np.array(list(map(get_feature_scale, names)))
    cells = [(row, indexes[name]) for row, features in enumerate(feature_sets) for name in features & indexes.keys()]
    rows, columns = np.array(sorted(cells)).T
    matrix = csr_array((scales[columns], (rows, columns)), shape=(len(examples), len(names)))
    lengths, example_weights = np.sqrt(token_counts), np.array(example_weights)

    def compute_loss(parameters):
        bias, length_weight, weights = parameters[0], parameters[1], parameters[2:]
        logits = bias + length_weight * lengths + matrix @ weights
        errors = example_weights * (expit(logits) - labels)
        loss = example_weights @ (np.logaddexp(0, logits) - labels * logits) + REGULARIZATION * weights @ weights
        return loss, np.r_[errors.sum(), errors @ lengths, errors @ matrix + 2 * REGULARIZATION * weights]

    parameters = minimize(compute_loss, np.zeros(2 + len(names)), jac=True, method="L-BFGS-B").x
    weights = zip(names, (parameters[2:] * scales).round(2).tolist(), strict=True)
    return classifier.Model(
        round(parameters[0] - threshold, 2),
        round(parameters[1], 2),
        {name: weight for name, weight in weights if abs(weight) >= MIN_WEIGHT},
    )


def main():
    cases = list(map(json.loads, CASES_PATH.read_bytes().splitlines()))
    models = {}
    for language, thresholds in THRESHOLDS.items():
        examples = build_examples([case for case in cases if case["language"] == language], load_negatives(language))
        models[language] = {kind: fit_model(examples, kind, value)._asdict() for kind, value in thresholds.items()}
    text = json.dumps({"credit": CREDIT, "models": models}, ensure_ascii=False, separators=(",", ":"))
    classifier.WEIGHTS_PATH.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
