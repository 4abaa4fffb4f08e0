"""Selects the dialogues that a report covers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.dispatch import Signal

from corpus.availability import get_usable_dialogues
from corpus.models import Release, Revision, Subset
from corpus.subsets import get_subset_dialogues
from duologue.accounts.models import Project
from duologue.arrays import IntArray, fetch_grouped_int_columns
from duologue.database import InArray

# Sent with `project` and `selection`. Each receiver returns sections to add to a project's report.
report_built = Signal()
# Sent with `project` and `dialogue_ids`. Each receiver returns a datasheet's sections: paragraphs by title.
datasheet_built = Signal()


@dataclass(frozen=True)
class DialogueSelection:
    """Each array has one value per dialogue, sorted by article id and then by dialogue id."""

    articles: IntArray
    dialogues: IntArray
    revision_numbers: IntArray
    topics: IntArray  # indices into `topic_names`
    topic_names: list[str]  # sorted

    def look_up(self, dialogue_ids: IntArray, values: IntArray) -> IntArray:
        """Returns each selected dialogue's value, or 0 if it is not in `dialogue_ids`."""
        order = np.argsort(dialogue_ids)
        sorted_ids, sorted_values = np.append(0, dialogue_ids[order]), np.append(0, values[order])
        indexes = sorted_ids.searchsorted(self.dialogues, "right") - 1
        return sorted_values[indexes] * (sorted_ids[indexes] == self.dialogues)


def select_accepted_dialogues(project: Project, subset: Subset | None = None) -> DialogueSelection:
    accepted = get_usable_dialogues(project.pk)
    if subset:
        accepted = accepted.filter(id__in=get_subset_dialogues(subset).values("id"))
    return build_selection(fetch_grouped_int_columns(accepted, "topic", "article", "id", "revision_number"))


def select_released_dialogues(release: Release) -> DialogueSelection:
    revisions = Revision.objects.filter(InArray("id", np.frombuffer(release.revision_ids, "<i8").tolist()))
    return build_selection(
        fetch_grouped_int_columns(revisions, "dialogue__topic", "dialogue__article", "dialogue", "number")
    )


def build_selection(by_topic: Mapping[str, Any]) -> DialogueSelection:
    topic_names = sorted(by_topic)
    table = np.concatenate([np.zeros(0, np.int64), *(by_topic[topic] for topic in topic_names)]).reshape(-1, 3)
    topics = np.repeat(np.arange(len(topic_names)), [len(by_topic[topic]) // 3 for topic in topic_names])
    order = np.lexsort((table[:, 1], table[:, 0]))
    articles, dialogues, revision_numbers = table[order].T
    return DialogueSelection(articles, dialogues, revision_numbers, topics[order], topic_names)
