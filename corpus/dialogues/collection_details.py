"""What an imported dialogue says about its collection: protocol, goal, answers, and the utterances by a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any, NamedTuple

import orjson

from corpus.formats.base import CorpusDialogue
from corpus.models import Dialogue, ProtocolVersion, Questionnaire, Revision
from corpus.protocols import CollectionProtocol
from corpus.questions import Answer
from duologue.database import InArray, update_rows
from duologue.text.turns import count_writers


class CollectionDetails(NamedTuple):
    composition: list[dict[str, Any]] | None
    protocol: CollectionProtocol | None
    goal: str
    answers: Sequence[Answer]


def get_details(dialogue: CorpusDialogue) -> CollectionDetails | None:
    if dialogue.composition or dialogue.protocol:
        return CollectionDetails(dialogue.composition, dialogue.protocol, dialogue.goal, dialogue.answers)
    return None


def store_answers(project_id: int, answers_by_dialogue: Mapping[int, Sequence[Answer]]) -> None:
    """A speaker who has answers keeps them."""
    rows = [
        Questionnaire(
            project_id=project_id,
            dialogue_id=dialogue_id,
            speaker=speaker,
            answers=[asdict(answer) for answer in answers if answer.speaker == speaker],
        )
        for dialogue_id, answers in answers_by_dialogue.items()
        for speaker in sorted({answer.speaker for answer in answers})
    ]
    Questionnaire.objects.bulk_create(rows, ignore_conflicts=True)


def store_details(project_id: int, details_by_dialogue: Mapping[int, CollectionDetails]) -> None:
    """For dialogues that were just inserted, each with one revision."""
    if not details_by_dialogue:
        return
    store_protocol = cache(partial(ProtocolVersion.store, project_id))
    dialogue_rows = [
        (version.pk, details.goal or None, dialogue_id)
        for dialogue_id, details in details_by_dialogue.items()
        if details.protocol and (version := store_protocol(details.protocol))
    ]
    revisions = Revision.objects.filter(InArray("dialogue", list(details_by_dialogue))).values_list("id", "dialogue")
    revision_rows = [
        (orjson.dumps(composition).decode(), orjson.dumps(count_writers(composition)).decode(), revision_id)
        for revision_id, dialogue_id in revisions
        if (composition := details_by_dialogue[dialogue_id].composition)
    ]
    update_rows(Dialogue, ("protocol_id", "goal"), dialogue_rows)
    update_rows(Revision, ("composition", "writer_counts"), revision_rows)
    store_answers(project_id, {key: details.answers for key, details in details_by_dialogue.items()})
