"""Keeps raters from finding a study's items, and so their sources, among the dialogues."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from corpus.models import Dialogue
from duologue.accounts.access import Access, get_project_members
from duologue.accounts.models import Project, User
from modeling.models import Entry, Study


def get_blind_members(project: Project) -> QuerySet[User]:
    """The members who see no dialogues but their own, in any project."""
    can_browse = Q(memberships__is_admin=True) | Q(memberships__is_reviewer=True) | Q(memberships__is_lead=True)
    return get_project_members(project).exclude(pk__in=User.objects.filter(can_browse | Q(is_site_admin=True)))


def _get_entries(studies: QuerySet[Study], **dialogue_lookups: Any) -> QuerySet[Entry]:
    """With a join instead of EXISTS, SQLite would read all of the project's dialogues."""
    dialogues = Dialogue.objects.filter(pk=OuterRef("dialogue"), **dialogue_lookups)
    return Entry.objects.filter(Exists(dialogues), source__study__in=studies)


def is_search_blinded(access: Access, **signal_kwargs: Any) -> bool:
    """Whether the user rates an open study of this project's dialogues. An annotator finds only their own anyway."""
    if not (access.user.pk and (access.can_review or access.leads_team)):
        return False
    studies = Study.objects.filter(raters=access.user, closed_at=None)
    return _get_entries(studies, project=access.project).exists()


def get_blinded_dialogue_ids(access: Access, **signal_kwargs: Any) -> list[int]:
    """The dialogues of this project that the user rates as a whole in an open study."""
    if not (access.user.pk and (access.can_review or access.leads_team)):
        return []
    studies = Study.objects.filter(raters=access.user, closed_at=None).exclude(kind__in=Study.REPLY_KINDS)
    entries = _get_entries(studies, project=access.project, state=Dialogue.State.ACCEPTED)
    return list(entries.values_list("dialogue", flat=True).distinct())
