"""Divides a report's dialogues by team, topic, origin or writer."""

import numpy as np
from django.utils.translation import gettext_lazy as _

from corpus.models import Dialogue
from corpus.reports.authors import Owners
from corpus.reports.collection_figures import load_writer_counts
from corpus.reports.dialogue_selection import DialogueSelection
from corpus.topics import OwnTopics, get_topic_display_name
from duologue.arrays import IntArray, fetch_grouped_int_columns

GROUPING_LABELS = {"team": _("Team"), "topic": _("Topic"), "origin": _("Origin"), "writer": _("Writer")}
WRITER_LABELS = {
    "human": _("By a person"),
    "model": _("By a model"),
    "model_edited": _("By a model, edited by a person"),
}

_WRITER_GROUP_LABELS = WRITER_LABELS | {"people_only": _("People only"), "with_model": _("With a model")}


def get_group_label(group_by: str, group: str, own_topics: OwnTopics) -> str:
    if group_by == "topic":
        return get_topic_display_name(group, own_topics)
    if group_by == "writer":
        return str(_WRITER_GROUP_LABELS[group])
    return str(Dialogue.Origin(group).label if group_by == "origin" else group or _("No team"))


def group_by_topic(selection: DialogueSelection) -> dict[str, IntArray]:
    """Returns each topic's dialogue indices in ascending order, the largest topic first."""
    indices = np.split(np.argsort(selection.topics, kind="stable"), np.cumsum(np.bincount(selection.topics)))[:-1]
    return dict(sorted(zip(selection.topic_names, indices, strict=True), key=lambda entry: -len(entry[1])))


def group_dialogues(owners: Owners, group_by: str) -> dict[str, IntArray]:
    """A dialogue by two teams is in both."""
    selection = owners.counts.selection
    if group_by == "topic":
        return group_by_topic(selection)
    if group_by == "team":
        masks = {name: (owners.teams == team_id).any(axis=0) for team_id, name in owners.team_names.items()}
        masks[""] = ~owners.teams.any(axis=0)
    elif group_by == "writer":
        has_model = np.isin(selection.dialogues, list(load_writer_counts(owners.project, selection)))
        masks = {"people_only": ~has_model, "with_model": has_model}
    else:
        ids_by_origin = fetch_grouped_int_columns(owners.project.dialogues.all(), "origin", "id")
        masks = {origin: np.isin(selection.dialogues, ids) for origin, ids in ids_by_origin.items()}
    return {group: np.flatnonzero(masks[group]) for group in sorted(masks) if masks[group].any()}
