"""Predicts an article's category: ridge regression on character n-grams, calibrated on held-out scores.

Ridge is used because its leave-one-out scores have a closed form. They calibrate the confidence even
with thirty examples, and they let a mislabelled example be scored by a model that was not trained on it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from corpus.topics import MIN_EXAMPLES, Taxonomy
from duologue.text.ngrams import compute_ngram_hashes, fold_joined_code_points

_FEATURE_BITS = 18
_NGRAM_SIZES = {"zh": (1, 2), "en": (4, 6)}
_MAX_CHARACTERS = 1500
_TEXTS_PER_SORT = 64  # whose arrays fit the cache
_L2_PENALTY = 0.5
_TEMPERATURES = np.linspace(0.5, 25, 50)


class Example(NamedTuple):
    digest: int
    category: str
    text: str


class CategoryPrediction(NamedTuple):
    category: str
    confidence: float
    sensitive_probability: float


def can_train(counts: Counter[str], taxonomy: Taxonomy) -> bool:
    """Requires the sensitive categories and a harmless one: a model maps an unseen category to the nearest topic."""
    trainable_categories = {category for category, count in counts.items() if count >= MIN_EXAMPLES}
    has_harmless_category = not trainable_categories <= set(taxonomy.sensitive)
    has_required_categories = trainable_categories >= set(taxonomy.required_categories)
    return len(trainable_categories) > 1 and has_harmless_category and has_required_categories


class Classifier:
    def __init__(self, examples: Sequence[Example], *, language: str, sensitive: Collection[str]) -> None:
        self._ngram_sizes = _NGRAM_SIZES[language]
        self._categories = sorted({example.category for example in examples})
        self._sensitive_indices = [index for index, category in enumerate(self._categories) if category in sensitive]
        labels = np.array([self._categories.index(example.category) for example in examples])
        binary_features = self._extract_features([example.text for example in examples])
        document_frequency = np.bincount(binary_features.indices, minlength=binary_features.shape[1])
        idf = np.log((1 + len(labels)) / (1 + document_frequency)) + 1
        self._idf = idf.astype(np.float32) * (document_frequency > 0)

        features = self._apply_idf(binary_features)
        class_sizes = np.bincount(labels)[labels]
        sample_weights = len(labels) / len(self._categories) / class_sizes
        targets = 2 * np.eye(len(self._categories))[labels] - 1
        regularizer = _L2_PENALTY / sample_weights
        kernel = _compute_gram_matrix(features, document_frequency) + 1 + np.diag(regularizer)
        inverse = scipy.linalg.inv(kernel, assume_a="pos", overwrite_a=True)
        dual = inverse @ targets
        self._weights = (features.T @ dual).astype(np.float32)
        self._bias = dual.sum(axis=0)
        held_out_scores = targets - dual / inverse.diagonal()[:, None]
        self._held_out_scores = {example.digest: row for example, row in zip(examples, held_out_scores, strict=True)}
        self._temperature = _fit_temperature(held_out_scores, labels, sample_weights * (class_sizes >= MIN_EXAMPLES))

    def predict(self, digests: Sequence[int], texts: Sequence[str]) -> list[CategoryPrediction]:
        if not texts:
            return []
        scores = self._apply_idf(self._extract_features(texts)) @ self._weights + self._bias
        for row, digest in enumerate(digests):
            if digest in self._held_out_scores:
                scores[row] = self._held_out_scores[digest]
        probabilities = scipy.special.softmax(scores * self._temperature, axis=1)
        categories = [self._categories[index] for index in probabilities.argmax(axis=1)]
        confidences = probabilities.max(axis=1).tolist()
        sensitive_probabilities = probabilities[:, self._sensitive_indices].sum(axis=1).tolist()
        return list(map(CategoryPrediction, categories, confidences, sensitive_probabilities, strict=True))

    def _extract_features(self, texts: Sequence[str]) -> scipy.sparse.csr_matrix:
        return scipy.sparse.vstack([self._hash_ngrams(batch) for batch in batched(texts, _TEXTS_PER_SORT)], "csr")

    def _hash_ngrams(self, texts: Sequence[str]) -> scipy.sparse.csr_matrix:
        """One row of binary features for each text. A key holds the row in its high bits, so one sort orders all."""
        codes, ends = fold_joined_code_points([text[:_MAX_CHARACTERS] for text in texts])
        row_keys = np.arange(len(texts) + 1, dtype=np.uint32) << _FEATURE_BITS
        key_prefixes = np.repeat(row_keys[:-1], np.diff([0, *ends]))
        key_arrays = []
        for size in self._ngram_sizes:
            features = (compute_ngram_hashes(codes, size) >> np.uint64(64 - _FEATURE_BITS)).astype(np.uint32)
            prefixes = key_prefixes[: len(features)]
            key_arrays.append((prefixes | features)[prefixes == key_prefixes[size - 1 :]])
        keys = np.sort(np.concatenate(key_arrays))
        keys = np.concatenate([keys[:1], keys[1:].compress(keys[1:] != keys[:-1])])
        indices = (keys & ((1 << _FEATURE_BITS) - 1)).astype(np.int32)
        data = (np.ones(len(keys), np.float32), indices, np.searchsorted(keys, row_keys))
        return scipy.sparse.csr_matrix(data, shape=(len(texts), 1 << _FEATURE_BITS))

    def _apply_idf(self, binary_features: scipy.sparse.csr_matrix) -> scipy.sparse.csr_matrix:
        norms = np.sqrt(binary_features @ self._idf**2).clip(min=1e-9)
        binary_features.data = self._idf[binary_features.indices] / np.repeat(norms, np.diff(binary_features.indptr))
        return binary_features


def _compute_gram_matrix(
    features: scipy.sparse.csr_matrix, document_frequency: NDArray[np.integer]
) -> NDArray[np.floating]:
    """Pairwise dot products. Common features use dense BLAS, since the sparse product is slowest on them."""
    is_common = document_frequency > features.shape[0] / 30
    common = features[:, is_common].toarray()
    rare = features[:, ~is_common]
    return (common @ common.T + (rare @ rare.T).toarray()).astype(np.float64)


def _fit_temperature(
    scores: NDArray[np.floating], labels: NDArray[np.integer], sample_weights: NDArray[np.floating]
) -> float:
    """Minimizes cross-entropy. Platt's smoothed targets prevent overconfidence on a few correct examples."""
    smoothing = 1 / (len(labels) + 2)
    targets = np.eye(scores.shape[1])[labels] * (1 - smoothing) + smoothing / scores.shape[1]

    def compute_loss(temperature: float) -> float:
        log_probabilities = scipy.special.log_softmax(scores * temperature, axis=1)
        return float(-sample_weights @ (targets * log_probabilities).sum(axis=1))

    return min(_TEMPERATURES, key=compute_loss)
