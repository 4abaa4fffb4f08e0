"""Views for projects and the audit log."""

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render

from duologue.accounts.access import (
    ProjectRequest,
    UserRequest,
    describe_suspension,
    get_member_projects,
    get_suspensions,
    project_view,
)
from duologue.accounts.audit_formatting import format_audit_value
from duologue.accounts.forms import ProjectForm
from duologue.accounts.models import AuditEntry
from duologue.accounts.projects import create_project
from duologue.ui.forms import get_post_data
from duologue.ui.pagination import paginate_items


@login_required
def list_projects(request: UserRequest) -> HttpResponse:
    form = ProjectForm(get_post_data(request))
    if form.is_bound and not request.user.is_site_admin:
        raise PermissionDenied
    if form.is_valid():
        return redirect("project", create_project(actor=request.user, **form.cleaned_data).pk)
    context = {
        "projects": get_member_projects(request.user),
        "suspensions": list(map(describe_suspension, get_suspensions(request.user))),
        "form": form,
    }
    return render(request, "accounts/projects.html", context)


@project_view("can_manage")
def show_audit_log(request: ProjectRequest) -> HttpResponse:
    action = request.GET.get("action", "")
    entries = request.project.audit.select_related("actor").order_by("-id")
    if action in AuditEntry.Action.values:
        entries = entries.filter(action=action)
    page = paginate_items(request, entries)
    rows = [
        (
            entry,
            format_audit_value(entry.subject) if entry.action == "settings" else entry.subject,
            format_audit_value(entry.details),
        )
        for entry in page
    ]
    used_actions = set(request.project.audit.values_list("action", flat=True).distinct())
    actions = [choice for choice in AuditEntry.Action.choices if choice[0] in used_actions]
    context = {"page": page, "rows": rows, "actions": actions, "action": action}
    return render(request, "accounts/audit.html", context)
