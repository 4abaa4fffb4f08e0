"""Selects training dialogues from one or more releases, without those that would leak the dev or test split."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import scipy

from duologue.errors import BadInput
from duologue.text.minhash import SAME_STORY_THRESHOLD, hash_shingles
from duologue.text.units import fold_text
from modeling.engine.data import Release
from modeling.engine.messages import Message
from modeling.engine.metrics import get_f1_tokenizer

type Dialogue = dict[str, Any]

_ARTICLES_PER_CHUNK = 500


class TrainingData(NamedTuple):
    dialogues: list[Dialogue]
    excluded_count: int


def count_tokens(dialogues: Sequence[Dialogue], language: str) -> int:
    """In F1's units: characters for Chinese, and words for English."""
    tokenize = get_f1_tokenizer(language)
    return sum(len(tokenize(utterance["text"])) for dialogue in dialogues for utterance in dialogue["utterances"])


def _get_transcript_key(dialogue: Dialogue) -> tuple[str, ...]:
    return tuple("".join(fold_text(utterance["text"]).split()) for utterance in dialogue["utterances"])


def _build_shingle_matrix(texts: Sequence[str], vocabulary: Any = None) -> tuple[Any, Any, Any]:
    """Returns [texts, `vocabulary`] of ones, each text's number of distinct shingles, and the sorted vocabulary."""
    shingle_sets = [np.unique(hash_shingles(text)) for text in texts]
    sizes = np.array(list(map(len, shingle_sets)))
    shingles = np.concatenate(shingle_sets)
    vocabulary = np.unique(shingles) if vocabulary is None else vocabulary
    columns = vocabulary.searchsorted(shingles).clip(max=len(vocabulary) - 1)
    is_known = vocabulary[columns] == shingles
    coordinates = np.repeat(np.arange(len(texts)), sizes)[is_known], columns[is_known]
    matrix = scipy.sparse.csr_array((np.ones(is_known.sum(), np.int32), coordinates), (len(texts), len(vocabulary)))
    return matrix, sizes, vocabulary


def find_same_stories(texts: Sequence[str], held_out_texts: Sequence[str]) -> set[str]:
    """Those of `texts` whose exact Jaccard overlap with any held-out text makes them one story."""
    if not held_out_texts:
        return set()
    held_out, held_out_sizes, vocabulary = _build_shingle_matrix(held_out_texts)
    transposed = held_out.T.tocsr()
    found: set[str] = set()
    for start in range(0, len(texts), _ARTICLES_PER_CHUNK):
        chunk = texts[start : start + _ARTICLES_PER_CHUNK]
        matrix, sizes, _vocabulary = _build_shingle_matrix(chunk, vocabulary)
        shared = (matrix @ transposed).tocoo()
        is_same = shared.data >= SAME_STORY_THRESHOLD * (sizes[shared.row] + held_out_sizes[shared.col] - shared.data)
        found.update(chunk[row] for row in shared.row[is_same])
    return found


def _remove_overlaps(dialogues: list[Dialogue], held_out: list[Dialogue]) -> list[Dialogue]:
    def list_texts(rows: list[Dialogue]) -> list[str]:
        return [text for text in {row["article"]["text"] for row in rows} if text.strip()]

    def get_references(article: dict[str, str]) -> set[str]:
        return {article["id"], article.get("url", "")} - {""}

    stories = find_same_stories(list_texts(dialogues), list_texts(held_out))
    transcripts = ["".join(_get_transcript_key(row)) for row in dialogues]
    copies = find_same_stories(
        list(filter(None, transcripts)), list(filter(None, ("".join(_get_transcript_key(row)) for row in held_out)))
    )
    references = set().union(*(get_references(row["article"]) for row in held_out))
    return [
        row
        for row, transcript in zip(dialogues, transcripts, strict=True)
        if row["article"]["text"] not in stories
        and references.isdisjoint(get_references(row["article"]))
        and transcript not in copies
    ]


def load_training_data(release: Release, sources: Sequence[Release]) -> TrainingData:
    """The train splits of `sources`, for a test on `release`. A dialogue that several of them have counts once."""
    own = release.read_dialogues("train") if any(source.checksum == release.checksum for source in sources) else []
    other_sources = [source for source in sources if source.checksum != release.checksum]
    if not other_sources:
        return TrainingData(own, 0)
    others = {_get_transcript_key(row): row for source in other_sources for row in source.read_dialogues("train")}
    for row in own:
        others.pop(_get_transcript_key(row), None)
    kept = _remove_overlaps(list(others.values()), release.read_dialogues("dev") + release.read_dialogues("test"))
    if not any(len(row["utterances"]) > 1 for row in own + kept):
        raise BadInput(Message.NO_TRAINING_DATA % {"count": len(others) - len(kept)})
    return TrainingData(own + kept, len(others) - len(kept))


def sample_articles(
    dialogues: list[Dialogue], *, seed: int, percent: int, max_tokens: int | None, language: str
) -> list[Dialogue]:
    """For one seed, a smaller sample is part of every larger one. `max_tokens` can end it within an article."""
    indexes_by_article = defaultdict(list)
    for index, dialogue in enumerate(dialogues):
        if len(dialogue["utterances"]) > 1:
            indexes_by_article[dialogue["article"]["id"]].append(index)
    article_ids = sorted(indexes_by_article, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    indexes = [
        index for name in article_ids[: ceil(len(article_ids) * percent / 100)] for index in indexes_by_article[name]
    ]
    if max_tokens:
        totals = np.cumsum([count_tokens([dialogues[index]], language) for index in indexes])
        indexes = indexes[: max(int(totals.searchsorted(max_tokens, "right")), 1)]
    return [dialogues[index] for index in sorted(indexes)]
