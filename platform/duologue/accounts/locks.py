from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import transaction
from django.http.response import HttpResponseBase

from duologue.accounts.access import ProjectRequest, ProjectView
from duologue.accounts.models import Project


def lock_project(project_id: int) -> None:
    """Locks the project row until the transaction ends. Guards settings, pairing, articles and dialogue states."""
    # `no_key`, or every insert that references the project would wait too.
    Project.objects.select_for_update(no_key=True).filter(pk=project_id).values_list("pk").first()


def lock_on_post(view: Callable[..., HttpResponseBase]) -> ProjectView:
    """Run a POST under the project's lock, so that nothing changes between a form's version check and its save."""

    @wraps(view)
    def wrapper(request: ProjectRequest, /, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, *args, **kwargs)
        with transaction.atomic():
            lock_project(request.project.pk)
            return view(request, *args, **kwargs)

    return wrapper
