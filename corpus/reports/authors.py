"""The report's figures on who wrote the dialogues."""

from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from django.db.models import Value
from django.db.models.functions import Coalesce
from numpy.typing import NDArray

from corpus.models import Authorship, Dialogue, ExternalAuthorship
from corpus.reports import counting
from corpus.reports.count_cache import DialogueCounts
from duologue.accounts.models import Project, User
from duologue.arrays import IntArray, fetch_grouped_int_columns

type OwnerSums = dict[int, NDArray[np.float64]]  # each owner's utterances, and those with a conflict


class Owners:
    """Each array is [speakers A and B, dialogues of the selection], with the owner's id, or 0."""

    def __init__(self, project: Project, counts: DialogueCounts) -> None:
        self.project = project
        self.counts = counts

    def _align(self, pairs_by_speaker: dict[str, IntArray]) -> IntArray:
        selection = self.counts.selection
        pairs = [pairs_by_speaker.get(speaker, np.zeros(0, np.int64)).reshape(-1, 2) for speaker in "AB"]
        return np.stack([selection.look_up(*rows.T) for rows in pairs])

    @cached_property
    def users(self) -> IntArray:
        authorships = Authorship.objects.filter(project=self.project)
        return self._align(fetch_grouped_int_columns(authorships, "speaker", "dialogue", "user"))

    @cached_property
    def external_authors(self) -> IntArray:
        authorships = ExternalAuthorship.objects.filter(author__project=self.project)
        return self._align(fetch_grouped_int_columns(authorships, "speaker", "dialogue", "author"))

    @cached_property
    def team_names(self) -> dict[int, str]:
        return dict(self.project.teams.values_list("id", "name"))

    @cached_property
    def teams(self) -> IntArray:
        if not self.team_names:
            return self._align({})
        columns = ("id", Coalesce("team", Value(0)), Coalesce("partner_team", Value(0)))
        by_origin = fetch_grouped_int_columns(
            self.project.dialogues.filter(origin__in=[Dialogue.Origin.ROOM, Dialogue.Origin.DELIVERY]),
            "origin",
            *columns,
        )
        rooms, deliveries = (by_origin.get(name, np.zeros(0, np.int64)).reshape(-1, 3) for name in ("room", "delivery"))
        # A supplier wrote both speakers.
        columns_by_speaker = {"A": rooms[:, :2], "B": rooms[:, ::2]}
        return self._align({key: np.concatenate([rows, deliveries[:, :2]]) for key, rows in columns_by_speaker.items()})

    def sum_by_owner(self, owners: IntArray) -> OwnerSums:
        rows = self.counts.rows
        of_first = rows[:, [counting.FIRST_SPEAKER_UTTERANCES_COLUMN, counting.FIRST_SPEAKER_CONFLICTS_COLUMN]]
        values = np.concatenate([of_first, rows[:, [counting.UTTERANCES_COLUMN, counting.CONFLICTS_COLUMN]] - of_first])
        sums = np.array([np.bincount(owners.ravel(), column) for column in values.T])
        return {owner_id: sums[:, owner_id] for owner_id in np.flatnonzero(sums[0]).tolist() if owner_id}


def summarize_authors(owners: Owners) -> dict[str, Any] | None:
    """Shares are percents of the utterances whose author is known. None without any."""
    sums = [*owners.sum_by_owner(owners.users).values(), *owners.sum_by_owner(owners.external_authors).values()]
    if not sums:
        return None
    shares = 100 * np.sort([row[0] for row in sums])[::-1] / sum(row[0] for row in sums)
    return {
        "count": len(shares),
        "largest_share": float(shares[0]),
        "top_tenth_share": float(shares[: ceil(len(shares) / 10)].sum()),
    }


def _list_rates(sums_by_owner: OwnerSums, names: dict[int, str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {
            "id": owner_id,
            "name": names[owner_id],
            "utterances": int(utterances),
            "conflict_rate": 100 * conflicts / utterances,
        }
        for owner_id, (utterances, conflicts) in ((key, sums.tolist()) for key, sums in sums_by_owner.items())
        if owner_id in names
    ]
    return sorted(rows, key=lambda row: (-row["conflict_rate"], row["name"]))


def compute_conflict_rates(owners: Owners) -> dict[str, Any]:
    """The percent of utterances with a conflict for each annotator and team, the highest first."""
    by_annotator = owners.sum_by_owner(owners.users)
    usernames = dict(User.objects.filter(id__in=by_annotator).values_list("id", "username"))
    return {
        "by_annotator": _list_rates(by_annotator, usernames),
        "by_team": _list_rates(owners.sum_by_owner(owners.teams), owners.team_names),
    }
