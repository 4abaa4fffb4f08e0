"""The report's sections on questionnaires and on who wrote the utterances. A project without them has neither."""

from collections import Counter
from typing import Any

from django.db.models import Q

from corpus.dialogues.queries import filter_rare_revisions
from corpus.models import Questionnaire
from corpus.questions import summarize_answers
from corpus.reports import counting
from corpus.reports.count_cache import DialogueCounts
from corpus.reports.dialogue_selection import DialogueSelection
from duologue.accounts.models import Project
from duologue.text.turns import HUMAN, MODEL, MODEL_EDITED


def load_writer_counts(project: Project, selection: DialogueSelection) -> dict[int, dict[str, int]]:
    """By the id of each selected dialogue in which a model wrote."""
    revisions = filter_rare_revisions(project, Q(writer_counts__isnull=False))
    rows: list[Any] = list(revisions.values_list("dialogue", "number", "writer_counts"))
    numbers = dict(zip(selection.dialogues.tolist(), selection.revision_numbers.tolist(), strict=True)) if rows else {}
    return {dialogue_id: counts for dialogue_id, number, counts in rows if numbers.get(dialogue_id) == number}


def summarize_collection(project: Project, counts: DialogueCounts) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    writer_counts: Counter[str] = Counter()
    for row in load_writer_counts(project, counts.selection).values():
        writer_counts.update(row)
    if writer_counts:
        by_model = {writer: writer_counts[writer] for writer in (MODEL, MODEL_EDITED)}
        total_count = int(counts.rows[:, counting.UTTERANCES_COLUMN].sum())
        sections["written_by"] = {HUMAN: total_count - sum(by_model.values()), **by_model}
    if rows := Questionnaire.objects.filter(project=project).order_by("id").values_list("dialogue", "answers"):
        selected_ids = set(counts.selection.dialogues.tolist())
        sections["questionnaire"] = summarize_answers(
            answer for dialogue_id, answers in rows if dialogue_id in selected_ids for answer in answers
        )
    return sections
