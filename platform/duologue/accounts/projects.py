"""Creates projects. The site, which knows the protocol templates, registers them here."""

from typing import Any

from django.db import transaction
from django.dispatch import Signal

from duologue.accounts.models import Project, User

DEFAULT_TEMPLATE = "naturalconv"

template_labels: dict[str, Any] = {}
project_created = Signal()  # sent with `project`, `template` and `actor`, in the transaction


def get_template_choices() -> list[tuple[str, Any]]:
    return list(template_labels.items())


@transaction.atomic
def create_project(*, name: str, actor: User | None, template: str = "", **fields: Any) -> Project:
    project = Project.objects.create(name=name, **fields)
    project_created.send(Project, project=project, template=template or DEFAULT_TEMPLATE, actor=actor)
    return project
