"""Reviewers' ratings of dialogues and labels of utterances, and how far they agree."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from django.db.models import F, Min, Q

from corpus.dialogues.provenance import assign_pseudonyms
from corpus.models import Verdict
from corpus.models.dialogues import get_utterance_index
from corpus.releases.contents import ReleaseEntry
from duologue.accounts.models import Project
from duologue.agreement import compute_krippendorff_alpha
from duologue.database import InArray

type Grades = list[tuple[Hashable, Hashable, Hashable]]


class JudgementLoader:
    def __init__(self, project: Project) -> None:
        self._verdicts = project.verdicts.filter(Q(ratings__isnull=False) | Q(labels__isnull=False))
        self._grades_by_rating: dict[str, Grades] = defaultdict(list)
        self._label_grades: Grades = []

    @cached_property
    def _pseudonyms(self) -> dict[int, str]:
        reviewers = self._verdicts.values_list("reviewer").annotate(first=Min("id")).order_by("first")
        return assign_pseudonyms("reviewer", (user_id for user_id, _first in reviewers))

    def _load_verdicts(self, entries: Sequence[ReleaseEntry]) -> dict[int, dict[int, Verdict]]:
        """Each reviewer's verdict of the deciding round, by dialogue. A reviewer's edit starts no new round."""
        verdicts = self._verdicts.filter(
            InArray("revision__dialogue", [entry.dialogue_id for entry in entries]),
            review_round=F("revision__dialogue__review_round"),
        )
        verdicts_by_dialogue: dict[int, dict[int, Verdict]] = defaultdict(dict)
        for verdict in verdicts.select_related("revision").defer("revision__transcript"):
            verdicts_by_dialogue[verdict.revision.dialogue_id][verdict.reviewer_id] = verdict
        return verdicts_by_dialogue

    def add_judgements(self, entries: Sequence[ReleaseEntry], records: Sequence[dict[str, Any]]) -> None:
        verdicts_by_dialogue = self._load_verdicts(entries) if self._pseudonyms else {}
        for entry, record in zip(entries, records, strict=True):
            verdicts = verdicts_by_dialogue.get(entry.dialogue_id, {})
            for reviewer_id, verdict in verdicts.items():
                reviewer = self._pseudonyms.get(reviewer_id, "")
                for name, grade in sorted((verdict.ratings or {}).items()):
                    record.setdefault("ratings", []).append({"reviewer": reviewer, "name": name, "grade": grade})
                    self._grades_by_rating[name].append((reviewer, entry.dialogue_id, grade))
                keys = verdict.revision.utterance_keys
                labels = {get_utterance_index(keys, key): label for key, label in (verdict.labels or {}).items()}
                for index in range(entry.utterance_count) if verdict.labels is not None else ():
                    if index in labels:
                        utterance_labels = record["utterances"][index].setdefault("labels", [])
                        utterance_labels.append({"reviewer": reviewer, "label": labels[index]})
                    if len(verdicts) > 1:  # no label is a category too
                        self._label_grades.append((reviewer, (entry.dialogue_id, index), labels.get(index, "")))

    def summarize(self) -> dict[str, Any] | None:
        """Krippendorff's alpha: interval for each rating, and nominal for the labels."""
        if not self._pseudonyms:
            return None
        return {
            "ratings": {
                name: compute_krippendorff_alpha(grades) for name, grades in sorted(self._grades_by_rating.items())
            },
            "labels": compute_krippendorff_alpha(self._label_grades, is_nominal=True),
        }
