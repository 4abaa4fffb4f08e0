"""A study's items follow the availability of the dialogues that they were copied from."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet

from corpus.availability import get_excluded_dialogues
from modeling.models import Entry, Item, Study


def get_usable_items(study: Study) -> QuerySet[Item]:
    entries = Entry.objects.filter(source__study=study)
    is_excluded = Q(pk__in=[])
    for project_id in entries.exclude(dialogue=None).values_list("dialogue__project", flat=True).distinct():
        is_excluded |= Q(dialogue__in=get_excluded_dialogues(project_id))
    return study.items.exclude(pk__in=entries.filter(is_excluded).values("item"))


def delete_withdrawn_items(dialogue_ids: Sequence[int], **signal_kwargs: Any) -> None:
    """A closed study keeps its items, so that its results do not change."""
    Item.objects.filter(entries__dialogue__in=dialogue_ids, study__closed_at=None).delete()
