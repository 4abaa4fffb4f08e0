"""The page and the API of webhooks, which only a site admin sets."""

from django import forms
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from rest_framework import mixins, serializers

from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.api import ProjectViewSet
from duologue.accounts.models import Project
from duologue.jobs import webhooks
from duologue.jobs.models import Webhook
from duologue.ui.forms import capture_form_errors, get_post_data


class WebhookForm(forms.Form):
    url = forms.CharField(label=_("Address"), max_length=500)


def _list_webhooks(project: Project) -> QuerySet[Webhook]:
    failed_count = Count("deliveries", filter=Q(deliveries__attempt_count__gt=0))
    return project.webhooks.annotate(
        pending_count=Count("deliveries"), failed_count=failed_count, error=Max("deliveries__error")
    ).order_by("id")


@never_cache
@project_view("can_use_outside_services")
def edit_webhooks(request: ProjectRequest) -> HttpResponse:
    form = WebhookForm(get_post_data(request, "add"))
    if form.is_valid():
        with capture_form_errors(form):
            webhooks.create_webhook(project=request.project, url=form.cleaned_data["url"], actor=request.user)
    for webhook in request.project.webhooks.all():
        if request.POST.get("delete") == str(webhook.pk):
            webhooks.delete_webhook(webhook, request.user)
        elif request.POST.get("retry") == str(webhook.pk):
            webhooks.retry_failed_deliveries(webhook)
    if request.method == "POST" and not form.errors:
        return redirect("jobs:webhooks", request.project.pk)
    return render(request, "jobs/webhooks.html", {"form": form, "webhooks": _list_webhooks(request.project)})


class WebhookSerializer(serializers.ModelSerializer):
    pending_count = serializers.IntegerField(read_only=True, default=0)
    failed_count = serializers.IntegerField(read_only=True, default=0)

    class Meta:
        model = Webhook
        fields = ["id", "url", "secret", "pending_count", "failed_count"]
        read_only_fields = ["secret"]


class Webhooks(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, ProjectViewSet):
    """Addresses that get `dialogue.accepted` and `job.finished`. For site admins."""

    permission = "can_use_outside_services"
    queryset = Webhook.objects.none()
    serializer_class = WebhookSerializer

    def get_queryset(self) -> QuerySet[Webhook]:
        return _list_webhooks(self.access.project)

    def perform_create(self, serializer: serializers.BaseSerializer) -> None:
        url = serializer.validated_data["url"]
        serializer.instance = webhooks.create_webhook(project=self.access.project, url=url, actor=self.access.user)

    def perform_destroy(self, instance: Webhook) -> None:
        webhooks.delete_webhook(instance, self.access.user)
