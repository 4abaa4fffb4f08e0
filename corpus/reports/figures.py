"""The report as JSON: the paper's Tables 3 to 6, and the data of its charts."""

from collections.abc import Mapping
from statistics import mean, stdev
from typing import Any, cast

import numpy as np
from django.utils.translation import gettext_noop
from numpy.typing import ArrayLike, NDArray

from corpus.models import ArticleSettings, Split, SplitAssignment
from corpus.reports import counting
from corpus.reports.authors import Owners, compute_conflict_rates, summarize_authors
from corpus.reports.collection_figures import summarize_collection
from corpus.reports.count_cache import CountsLoader, DialogueCounts, vocabulary_counter
from corpus.reports.dialogue_selection import report_built, select_accepted_dialogues
from corpus.reports.grounding_figures import compute_grounding_rates, summarize_grounding
from corpus.reports.groups import group_by_topic, group_dialogues
from duologue.accounts.models import Project
from duologue.arrays import IntArray, fetch_grouped_int_columns
from duologue.text import bleu
from duologue.text.copy_rate import COPIED_NGRAM_LENGTH
from duologue.tracker import Tracker

type Report = dict[str, Any]

COPY_RATE_BIN_WIDTH = 5
COPY_RATE_BINS = 20
DIALOGUE_LENGTH_BINS = 40

_NO_DIALOGUE = gettext_noop("There is no accepted dialogue yet.")


def build_project_report(
    project: Project, tracker: Tracker, loader: CountsLoader | None = None, group_by: str | None = None
) -> Report:
    counts = (loader or CountsLoader(project, select_accepted_dialogues(project))).get_counts(tracker)
    assignments = SplitAssignment.objects.filter(article__project=project)
    articles_by_split = fetch_grouped_int_columns(assignments, "split", "article")
    official_splits = {}
    if articles_by_split and project.imported_corpora.exists():
        dialogues = project.dialogues.exclude(official_split="").filter(article__assignment__official=True)
        official_splits = dict(dialogues.values_list("id", "official_split"))
    report = build_report(counts, articles_by_split, official_splits, project.language)
    report |= get_own_topics_field(project)
    owners = Owners(project, counts)
    report["authors"] = summarize_authors(owners)
    report |= summarize_collection(project, counts)
    for _receiver, sections in report_built.send(Project, project=project, selection=counts.selection):
        report |= cast(Report, sections)
    if report["grounding"]:  # not in a release's report, which would keep the names of people who are removed
        report["grounding"] |= compute_conflict_rates(owners)
    return report | (build_group_figures(owners, group_by) if group_by else {})


def get_own_topics_field(project: Project) -> dict[str, Any]:
    """The labels that a report or manifest carries, if the project has topics of its own."""
    own_topics = ArticleSettings.get_own_topics(project.pk)
    return {"own_topics": own_topics} if own_topics else {}


def build_group_figures(owners: Owners, group_by: str) -> dict[str, Any]:
    """The fields that `--group-by` adds to a report."""
    counts = owners.counts
    groups = {}
    for group, indices in group_dialogues(owners, group_by).items():
        rows = counts.rows[indices]
        similarity = _compute_similarity(rows[rows[:, bleu.REFERENCE_LENGTH_COLUMN] > 0])
        statistics = _compute_statistics(rows, counts.selection.articles[indices])
        groups[group] = similarity | statistics | compute_grounding_rates(rows)
    return {"group_by": group_by, "groups": groups}


def build_report(
    counts: DialogueCounts,
    articles_by_split: Mapping[str, ArrayLike],
    official_splits: Mapping[int, str],
    language: str,
) -> Report:
    rows = counts.rows
    articles = counts.selection.articles
    signature = bleu.get_bleu_signature(language)
    grounded_rows = rows[rows[:, bleu.REFERENCE_LENGTH_COLUMN] > 0]
    repeated_article_count = int((np.unique(articles, return_counts=True)[1] > 1).sum())
    report = {
        "language": language,
        "total": _compute_statistics(rows, articles),
        "topics": {
            topic: _compute_statistics(rows[indices], articles[indices])
            for topic, indices in group_by_topic(counts.selection).items()
        },
        "similarity": _compute_similarity(grounded_rows)
        | {"left_out": len(rows) - len(grounded_rows), "signature": f"{signature}|copy:runs-of-{COPIED_NGRAM_LENGTH}"},
        "variability": _compute_variability(counts.sums, repeated_article_count, signature)
        if repeated_article_count
        else None,
        "grounding": summarize_grounding(counts),
        "vocabulary": _compute_vocabulary(counts),
        "splits": _count_by_split(counts, articles_by_split, official_splits),
        "charts": {
            "utterance_length": counts.sums[counting.LENGTH_SLICE].tolist(),
            "dialogue_length": np.bincount(
                rows[:, counting.UTTERANCES_COLUMN].clip(max=DIALOGUE_LENGTH_BINS), minlength=DIALOGUE_LENGTH_BINS + 1
            ).tolist(),
            "copy_rate": np.bincount(
                (compute_copy_rates(grounded_rows) // COPY_RATE_BIN_WIDTH).astype(int).clip(max=COPY_RATE_BINS - 1),
                minlength=COPY_RATE_BINS,
            ).tolist(),
            "sharing_by_position": (
                100 * counts.sums[counting.COPIED_POSITION_SLICE] / counts.sums[counting.POSITION_SLICE].clip(min=1)
            ).tolist(),
        },
    }
    reasons = {
        "similarity": not len(grounded_rows) and gettext_noop("No dialogue's article has its text."),
        "grounding": not report["grounding"] and gettext_noop("No dialogue's article has its text."),
        "variability": not repeated_article_count and gettext_noop("No article has two dialogues yet."),
        "splits": not report["splits"] and gettext_noop("Splits are assigned by the first release."),
    }
    return report | {
        "not_available": {name: reason if len(rows) else _NO_DIALOGUE for name, reason in reasons.items() if reason}
    }


def compute_copy_rates(rows: NDArray[np.int32]) -> NDArray[np.float64]:
    return 100 * rows[:, counting.COPIED_COLUMN] / rows[:, counting.UNITS_COLUMN].clip(min=1)


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _compute_statistics(rows: NDArray[np.int32], ordered_articles: IntArray) -> dict[str, Any]:
    total = rows.sum(axis=0, dtype=np.int64).tolist()
    article_count = int(np.count_nonzero(np.diff(ordered_articles, prepend=-1)))
    utterances = total[counting.UTTERANCES_COLUMN]
    words = total[bleu.WORD_COUNT_COLUMN]
    characters = total[counting.CHARACTERS_COLUMN]
    return {
        "articles": article_count,
        "dialogues": len(rows),
        "dialogues_per_article": _divide_or_none(len(rows), article_count),
        "utterances": utterances,
        "utterances_per_dialogue": _divide_or_none(utterances, len(rows)),
        "words_per_utterance": _divide_or_none(words, utterances),
        "characters_per_utterance": _divide_or_none(characters, utterances),
        "words_per_dialogue": _divide_or_none(words, len(rows)),
        "characters_per_dialogue": _divide_or_none(characters, len(rows)),
    }


def _compute_similarity(rows: NDArray[np.int32]) -> dict[str, Any]:
    total = rows.sum(axis=0, dtype=np.int64)
    return {
        "bleu1": bleu.compute_bleu(total, 1) if len(rows) else None,
        "bleu2": bleu.compute_bleu(total, 2) if len(rows) else None,
        "length_ratio": _divide_or_none(int(total[bleu.WORD_COUNT_COLUMN]), int(total[bleu.REFERENCE_LENGTH_COLUMN])),
        "copy_rate": _divide_or_none(100 * int(total[counting.COPIED_COLUMN]), int(total[counting.UNITS_COLUMN])),
        "dialogues": len(rows),
    }


def _compute_vocabulary(counts: DialogueCounts) -> dict[str, Any]:
    word_types, bigram_types = vocabulary_counter.count_distinct(counts.cache_keys)
    return {
        "size": word_types,
        "distinct1": _divide_or_none(100 * word_types, int(counts.rows[:, bleu.WORD_COUNT_COLUMN].sum(dtype=np.int64))),
        "distinct2": _divide_or_none(100 * bigram_types, int(counts.sums[counting.BIGRAMS_INDEX])),
    }


def _compute_variability(sums: NDArray[np.int64], article_count: int, signature: str) -> dict[str, Any]:
    samples = sums[counting.VARIABILITY_SLICE].reshape(counting.SAMPLE_COUNT, bleu.BLEU_COLUMN_COUNT)
    scores = {f"bleu{order}": [bleu.compute_bleu(sample, order) for sample in samples] for order in (1, 2)}
    return {
        **{name: mean(values) for name, values in scores.items()},
        **{f"{name}_spread": stdev(values) for name, values in scores.items()},
        "articles": article_count,
        "signature": f"{signature}|draws:{counting.SAMPLE_COUNT}x{counting.DIALOGUES_PER_SAMPLE}",
    }


def _count_by_split(
    counts: DialogueCounts, articles_by_split: Mapping[str, ArrayLike], official_splits: Mapping[int, str]
) -> dict[str, Any] | None:
    """`official_splits` is keyed by dialogue id, and overrides the split of the dialogue's article."""
    selection = counts.selection
    pair_counts = (counts.rows[:, counting.UTTERANCES_COLUMN] - 1).clip(min=0)
    splits = {}
    for split in Split.values:
        is_in_split = np.isin(selection.articles, articles_by_split.get(split, []))
        if official_splits:
            is_in_split &= ~np.isin(selection.dialogues, list(official_splits))
            is_in_split |= np.isin(
                selection.dialogues, [key for key, value in official_splits.items() if value == split]
            )
        sizes = np.bincount(selection.topics[is_in_split]).tolist()
        topics = {selection.topic_names[topic]: size for topic, size in enumerate(sizes) if size}
        splits[split] = {"dialogues": sum(sizes), "pairs": int(pair_counts[is_in_split].sum()), "topics": topics}
    return splits if any(figures["dialogues"] for figures in splits.values()) else None
