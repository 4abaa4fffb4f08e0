"""Computes the per-article counts that reports aggregate. This module does not access the database."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain, combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from corpus.reports.vocabulary import hash_vocabularies
from duologue.text import bleu
from duologue.text.copy_rate import count_copied_units
from duologue.text.sentences import find_sentence_spans
from duologue.text.turns import Utterance
from duologue.text.units import count_visible_characters
from duologue.text.words import get_tokenizer

VERSION = 3  # increment it when the counts change, to invalidate the cached ones

SAMPLE_COUNT = 20
DIALOGUES_PER_SAMPLE = 3
LENGTH_BINS = 25
POSITION_BINS = 10
LENGTH_BIN_WIDTH = {"zh": 3, "en": 8}

# An article's count array holds these sums, followed by one row per dialogue.
LENGTH_SLICE = slice(0, LENGTH_BINS)
POSITION_SLICE = slice(LENGTH_SLICE.stop, LENGTH_SLICE.stop + POSITION_BINS)  # utterances, where the article has text
COPIED_POSITION_SLICE = slice(POSITION_SLICE.stop, POSITION_SLICE.stop + POSITION_BINS)
CITING_POSITION_SLICE = slice(COPIED_POSITION_SLICE.stop, COPIED_POSITION_SLICE.stop + POSITION_BINS)
VARIABILITY_SLICE = slice(
    CITING_POSITION_SLICE.stop, CITING_POSITION_SLICE.stop + SAMPLE_COUNT * bleu.BLEU_COLUMN_COUNT
)
BIGRAMS_INDEX = VARIABILITY_SLICE.stop  # those within utterances
SUMS_WIDTH = BIGRAMS_INDEX + 1
# A row starts with the BLEU counts against the article.
UTTERANCES_COLUMN, CHARACTERS_COLUMN, UNITS_COLUMN, COPIED_COLUMN, SIMILARITY_COLUMN, NEAREST_OFFSET_COLUMN = range(
    bleu.BLEU_COLUMN_COUNT, bleu.BLEU_COLUMN_COUNT + 6
)
GROUNDING_SLICE = slice(NEAREST_OFFSET_COLUMN + 1, NEAREST_OFFSET_COLUMN + 8)
(
    SENTENCES_COLUMN,
    CITED_SENTENCES_COLUMN,
    CITING_COLUMN,  # utterances that cite
    SUPPORT_COLUMN,  # their summed scores, in tenths
    CONFLICTS_COLUMN,  # utterances with any
    FIRST_SPEAKER_UTTERANCES_COLUMN,
    FIRST_SPEAKER_CONFLICTS_COLUMN,
) = range(GROUNDING_SLICE.start, GROUNDING_SLICE.stop)
ROW_WIDTH = GROUNDING_SLICE.stop


class ArticleDialogues(NamedTuple):
    seed: int
    text: str
    transcripts: list[str]
    groundings: list[str]  # of each transcript, as a JSON list of objects


def count_articles(articles: Sequence[ArticleDialogues], language: str) -> list[tuple[bytes, bytes]]:
    """Returns each article's count array and its vocabulary."""
    sums = np.zeros((len(articles), SUMS_WIDTH), np.int64)
    transcripts = [orjson.loads(transcript) for article in articles for transcript in article.transcripts]
    dialogues = [[utterance["text"] for utterance in utterances] for utterances in transcripts]
    rows = np.zeros((len(dialogues), ROW_WIDTH), np.int64)
    row_offsets = np.cumsum([0, *(len(article.transcripts) for article in articles)])
    dialogue_articles = np.repeat(np.arange(len(articles)), np.diff(row_offsets))
    _count_utterances(articles, dialogues, dialogue_articles, language, sums, rows)
    tokenize = get_tokenizer(language)
    words = [list(map(tokenize, texts)) for texts in dialogues]
    _count_words(
        articles, [list(chain.from_iterable(texts)) for texts in words], dialogue_articles, language, sums, rows
    )
    vocabularies, sums[:, BIGRAMS_INDEX] = hash_vocabularies(
        [list(chain.from_iterable(words[start:stop])) for start, stop in pairwise(row_offsets)]
    )
    for article, article_sums, start in zip(articles, sums, row_offsets.tolist(), strict=False):
        sentence_ends = [end for _start, end in find_sentence_spans(article.text)]
        for row, groundings in enumerate(map(orjson.loads, article.groundings), start):
            if groundings and sentence_ends:
                rows[row, GROUNDING_SLICE] = _count_grounding(sentence_ends, transcripts[row], groundings, article_sums)
    return [
        (np.concatenate([article_sums, rows[start:stop].ravel()]).astype("<i4").tobytes(), vocabulary)
        for article_sums, (start, stop), vocabulary in zip(sums, pairwise(row_offsets), vocabularies, strict=True)
    ]


def _count_grounding(
    sentence_ends: list[int], utterances: list[Utterance], groundings: list[dict[str, Any]], article_sums: NDArray
) -> tuple[int, ...]:
    """Returns the columns of `GROUNDING_SLICE`, and adds to `CITING_POSITION_SLICE`."""
    cited_sentences: set[int] = set()
    support_scores = []
    for index, grounding in enumerate(groundings):
        if grounding["citations"]:
            support_scores.append(grounding["support_score"])
            article_sums[CITING_POSITION_SLICE.start + index * POSITION_BINS // len(groundings)] += 1
        for start, end in grounding["citations"]:
            cited_sentences.update(range(bisect_right(sentence_ends, start), bisect_left(sentence_ends, end) + 1))
    is_first_speaker = [utterance["speaker"] == utterances[0]["speaker"] for utterance in utterances]
    conflicting = [is_first for is_first, row in zip(is_first_speaker, groundings, strict=True) if row["conflicts"]]
    return (
        len(sentence_ends),
        len(cited_sentences - {len(sentence_ends)}),
        len(support_scores),
        round(10 * sum(support_scores)),
        len(conflicting),
        sum(is_first_speaker),
        sum(conflicting),
    )


def _count_utterances(
    articles: Sequence[ArticleDialogues],
    dialogues: list[list[str]],
    dialogue_articles: NDArray,
    language: str,
    sums: NDArray,
    rows: NDArray,
) -> None:
    utterance_counts = np.array(list(map(len, dialogues)))
    rows[:, UTTERANCES_COLUMN] = utterance_counts
    utterance_dialogues = np.repeat(np.arange(len(dialogues)), utterance_counts)
    lengths = np.array([count_visible_characters(text) for texts in dialogues for text in texts], np.int64)
    dialogue_iterator = iter(dialogues)
    units, copied = count_copied_units(
        [
            (article.text, [text for _ in article.transcripts for text in next(dialogue_iterator)])
            for article in articles
        ]
    )
    for column, values in ((CHARACTERS_COLUMN, lengths), (UNITS_COLUMN, units), (COPIED_COLUMN, copied)):
        rows[:, column] = np.bincount(utterance_dialogues, values, len(dialogues))
    utterance_articles = dialogue_articles[utterance_dialogues]
    first_utterances = np.cumsum(utterance_counts) - utterance_counts
    positions = np.arange(len(utterance_dialogues)) - first_utterances[utterance_dialogues]
    position_bins = positions * POSITION_BINS // utterance_counts[utterance_dialogues]
    has_text = np.array([bool(article.text) for article in articles], np.int64)
    np.add.at(
        sums[:, LENGTH_SLICE],
        (utterance_articles, np.minimum(lengths // LENGTH_BIN_WIDTH[language], LENGTH_BINS - 1)),
        1,
    )
    np.add.at(sums[:, POSITION_SLICE], (utterance_articles, position_bins), has_text[utterance_articles])
    np.add.at(sums[:, COPIED_POSITION_SLICE], (utterance_articles, position_bins), (copied > 0).astype(np.int64))


def _count_words(
    articles: Sequence[ArticleDialogues],
    dialogues: list[list[str]],
    dialogue_articles: NDArray,
    language: str,
    sums: NDArray,
    rows: NDArray,
) -> None:
    """Each of `dialogues` is a list of words."""
    texts = chain(dialogues, map(get_tokenizer(language), (article.text for article in articles)))
    samples_by_article = []
    start = 0
    for article in articles:
        samples_by_article.append(_sample_pairs(article.seed, range(start, start + len(article.transcripts))))
        start += len(article.transcripts)
    pairs = {pair: None for samples in samples_by_article for sample in samples for pair in sample}
    hypotheses = [*range(len(dialogues)), *(pair[0] for pair in pairs)]
    counts = bleu.count_ngram_matches(
        texts, hypotheses, [*(len(dialogues) + dialogue_articles), *(pair[1] for pair in pairs)]
    )
    rows[:, : bleu.BLEU_COLUMN_COUNT] = counts[: len(dialogues)]

    # Both orders of a pair have the same matches, so each pair is counted once.
    one_way_counts = counts[len(dialogues) :]
    word_counts = one_way_counts[:, bleu.WORD_COUNT_COLUMN] + one_way_counts[:, bleu.REFERENCE_LENGTH_COLUMN]
    bigram_counts = one_way_counts[:, bleu.BIGRAM_COUNT_COLUMN] + np.maximum(
        one_way_counts[:, bleu.REFERENCE_LENGTH_COLUMN] - 1, 0
    )
    symmetric_counts = np.column_stack(
        [
            2 * one_way_counts[:, bleu.UNIGRAM_MATCHES_COLUMN],
            2 * one_way_counts[:, bleu.BIGRAM_MATCHES_COLUMN],
            word_counts,
            bigram_counts,
            word_counts,
        ]
    )
    pair_indices = {pair: index for index, pair in enumerate(pairs)}
    for article_sums, samples in zip(sums, samples_by_article, strict=True):
        sample_indices = np.array([[pair_indices[pair] for pair in sample] for sample in samples], np.int64)
        sample_sums = symmetric_counts[sample_indices].sum(axis=1)
        article_sums[VARIABILITY_SLICE].reshape(SAMPLE_COUNT, bleu.BLEU_COLUMN_COUNT)[:] = sample_sums
    similarities = 1000 * symmetric_counts[:, bleu.BIGRAM_MATCHES_COLUMN] // np.maximum(bigram_counts, 1)
    nearest_by_row: dict[int, tuple[int, int]] = {}
    for (first_row, second_row), similarity in zip(pairs, similarities.tolist(), strict=True):
        for row, partner_row in ((first_row, second_row), (second_row, first_row)):
            nearest_by_row[row] = max(nearest_by_row.get(row, (0, 0)), (similarity, partner_row - row))
    for row, score_and_offset in nearest_by_row.items():
        rows[row, [SIMILARITY_COLUMN, NEAREST_OFFSET_COLUMN]] = (
            score_and_offset  # shared bigrams per mille, row offset of that dialogue
        )


def _sample_pairs(seed: int, dialogues: range) -> list[list[tuple[int, int]]]:
    """Returns the dialogue pairs of each random sample, or a single sample if it would include all `dialogues`."""
    if len(dialogues) <= DIALOGUES_PER_SAMPLE:
        return [list(combinations(dialogues, 2))]
    rng = random.Random(seed)
    return [list(combinations(sorted(rng.sample(dialogues, DIALOGUES_PER_SAMPLE)), 2)) for _ in range(SAMPLE_COUNT)]
