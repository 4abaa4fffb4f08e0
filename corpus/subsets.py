"""Saved filters of the dialogue list, and tags."""

from collections.abc import Mapping, Sequence
from itertools import batched
from types import SimpleNamespace
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from corpus.filters import DialogueFilterSet
from corpus.models import Dialogue, Subset, Tag
from duologue.accounts.access import Access
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, Role, User
from duologue.database import InArray, insert_rows
from duologue.errors import BadInput
from duologue.tracker import Tracker

_TAGS_PER_TRANSACTION = 5_000


def filter_dialogues(project: Project, parameters: Mapping[str, Any]) -> QuerySet[Dialogue]:
    """The dialogues that an admin's list shows with these parameters."""
    request = SimpleNamespace(access=Access(User(), project, frozenset({Role.ADMIN})))
    filterset = DialogueFilterSet(parameters, project.dialogues.all(), request=request)
    if unknown_names := parameters.keys() - filterset.filters.keys():
        raise BadInput(_("There is no filter “%(name)s”.") % {"name": min(unknown_names)})
    if not filterset.is_valid():  # an ignored filter would select too much
        name, errors = next(iter(filterset.errors.items()))
        raise BadInput(f"{name}: {errors[0]}")
    search = filterset.build_search()
    return project.dialogues.filter(InArray("id", search.find_ids(filterset.qs).tolist())) if search else filterset.qs


def get_subset_dialogues(subset: Subset) -> QuerySet[Dialogue]:
    return filter_dialogues(subset.project, subset.parameters)


def find_subset(project: Project, name: str) -> Subset:
    if subset := project.subsets.filter(name=name).first():
        return subset
    raise BadInput(_("There is no subset “%(name)s”.") % {"name": name})


def save_subset(*, project: Project, name: str, parameters: Mapping[str, str]) -> Subset:
    """Replaces a subset of the same name."""
    parameters = {key: value for key, value in parameters.items() if value}
    filter_dialogues(project, parameters)
    return project.subsets.update_or_create(name=name, defaults={"parameters": parameters})[0]


def set_tag(*, project: Project, dialogue_ids: Sequence[int], name: str, is_set: bool, tracker: Tracker) -> int:
    """Returns the number of dialogues that are now tagged, or untagged."""
    count = 0
    for batch in batched(dialogue_ids, _TAGS_PER_TRANSACTION):
        with tracker.write_transaction():
            lock_project(project.pk)
            existing_ids = list(project.dialogues.filter(InArray("id", batch)).values_list("id", flat=True))
            if is_set:
                rows = [(project.pk, dialogue_id, name) for dialogue_id in existing_ids]
                insert_rows(Tag, ("project_id", "dialogue_id", "name"), rows, skip_conflicts=True)
            else:
                project.tags.filter(InArray("dialogue", existing_ids), name=name).delete()
        count += len(existing_ids)
    return count


def get_tag_names(project: Project) -> list[str]:
    return list(project.tags.order_by("name").values_list("name", flat=True).distinct())
