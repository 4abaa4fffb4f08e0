"""Ranks dialogues by the per-dialogue measures that a report aggregates."""

from typing import Any

import numpy as np
from django.utils.translation import gettext_lazy as _
from numpy.typing import NDArray

from corpus.digests import compute_digest
from corpus.reports import counting
from corpus.reports.count_cache import DialogueCounts
from corpus.reports.figures import compute_copy_rates
from duologue.text import bleu

RANKINGS = {"copied": _("Most copied"), "alike": _("Most alike"), "length": _("Longest")}

type Measures = NDArray[Any]  # a record for each dialogue; a ranking that does not apply to it is NaN


def compute_measures(counts: DialogueCounts) -> Measures:
    rows = counts.rows
    selection = counts.selection
    measures = np.zeros(
        len(rows), [("id", "<i8"), ("likest", "<i8"), ("topic", "<i8"), *((ranking, "<f8") for ranking in RANKINGS)]
    )
    measures["id"] = selection.dialogues
    measures["likest"] = measures["id"][np.arange(len(rows)) + rows[:, counting.NEAREST_OFFSET_COLUMN]]
    measures["topic"] = np.array([compute_digest(name) for name in selection.topic_names], np.int64)[selection.topics]
    measures["copied"] = np.where(rows[:, bleu.REFERENCE_LENGTH_COLUMN] > 0, compute_copy_rates(rows), np.nan)
    measures["alike"] = np.where(
        rows[:, counting.NEAREST_OFFSET_COLUMN] != 0, rows[:, counting.SIMILARITY_COLUMN] / 10, np.nan
    )
    measures["length"] = rows[:, counting.UTTERANCES_COLUMN]
    return measures


def rank_dialogues(
    measures: Measures, ranking: str, *, low: int = 0, below: int | None = None, topic: str | None = None
) -> NDArray[np.intp]:
    """Returns the indices into `measures` whose value is in the range, in descending order of that value."""
    values = measures[ranking]
    is_in_range = (values >= low) & (values < (np.inf if below is None else below))
    indices = np.flatnonzero(
        is_in_range if topic is None else is_in_range & (measures["topic"] == compute_digest(topic))
    )
    return indices[np.argsort(-values[indices], kind="stable")]
