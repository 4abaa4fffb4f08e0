"""Writes a dialogue's state and its denormalized copies. Callers hold the project's lock."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db.models import F
from django.db.models.functions import Greatest

from corpus.models import Article, Authorship, Dialogue


def adjust_slot_count(article_id: int, change: int) -> None:
    """An imported article has no slots."""
    article = Article.objects.filter(pk=article_id).exclude(status=Article.Status.IMPORTED)
    article.update(used_slot_count=Greatest(F("used_slot_count") + change, 0))


def set_dialogue_state(dialogues: Sequence[Dialogue], state: str, **columns: Any) -> None:
    """`dialogues` were read under the lock. `columns` are updated in the same statement."""
    slot_changes: Counter[int] = Counter()
    for dialogue in dialogues:
        slot_changes[dialogue.article_id] += (dialogue.state in Dialogue.DROPPED_STATES) - (
            state in Dialogue.DROPPED_STATES
        )
        dialogue.state = state
    for article_id, change in slot_changes.items():
        if change:
            adjust_slot_count(article_id, change)
    ids = [dialogue.pk for dialogue in dialogues]
    Dialogue.objects.filter(id__in=ids).update(state=state, claimed_by=None, claimed_until=None, **columns)
    Authorship.objects.filter(dialogue__in=ids).exclude(speaker="").update(state=state)
