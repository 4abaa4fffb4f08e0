from django.shortcuts import get_object_or_404
from django.urls import include, path
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from annotation.api.deliveries import Deliveries, Reservations
from annotation.api.progress import Annotators, Authors
from annotation.api.quality import Flags, Gold, Scans, Selection, Waivers
from annotation.api.review import Citations, Masks, Verdicts
from annotation.api.rooms import Rooms
from corpus.api.articles import Articles, Filter
from corpus.api.dialogues import Dialogues, Reports
from corpus.api.grounding import Grounding
from corpus.api.imports import Imports
from corpus.api.releases import Card, Releases
from corpus.api.subsets import Subsets
from duologue.accounts.api import People, Projects, ProjectViewSet, build_id_field
from duologue.jobs.api import Jobs
from duologue.jobs.webhook_views import Webhooks
from duologue.site.crowd.api import Links, Participants
from duologue.site.project_settings.api import Settings
from duologue.site.removal import remove_person
from modeling.api.experiments import Experiments
from modeling.api.exports import Exports
from modeling.api.leaderboards import Leaderboards
from modeling.api.runs import Runs
from modeling.api.studies import Studies


class RemovalSerializer(serializers.Serializer):
    person = build_id_field()
    dialogues = serializers.ChoiceField(["keep", "withdraw"])


class Removals(ProjectViewSet):
    @extend_schema(request=RemovalSerializer, responses=dict[str, list[int]])
    def create(self, request: Request, project_id: int) -> Response:
        """Permanently anonymizes a person in every project. Returns the numbers of `releases` with their dialogues."""
        data = self.get_validated_data(RemovalSerializer)
        person = get_object_or_404(self.access.project.memberships, user=data["person"], user__is_active=True).user
        releases = remove_person(access=self.access, person=person, withdraw=data["dialogues"] == "withdraw")
        return Response({"releases": releases})


root_router = SimpleRouter(use_regex_path=False)
root_router.register("projects", Projects, "projects")

project_router = SimpleRouter(use_regex_path=False)
for viewset in (
    Settings,
    Webhooks,
    People,
    Links,
    Participants,
    Removals,
    Imports,
    Articles,
    Filter,
    Rooms,
    Dialogues,
    Verdicts,
    Masks,
    Citations,
    Grounding,
    Deliveries,
    Reservations,
    Flags,
    Scans,
    Waivers,
    Gold,
    Subsets,
    Selection,
    Exports,
    Card,
    Annotators,
    Authors,
    Reports,
    Releases,
    Runs,
    Leaderboards,
    Experiments,
    Studies,
    Jobs,
):
    project_router.register(viewset.__name__.lower(), viewset, viewset.__name__.lower())

app_name = "api"
urlpatterns = [
    path("", SpectacularSwaggerSplitView.as_view(url_name="api:schema", template_name="site/api.html"), name="docs"),
    path("openapi.json", SpectacularJSONAPIView.as_view(), name="schema"),
    path("v1/", include(root_router.urls)),
    path("v1/projects/<id:project_id>/", include(project_router.urls)),
]
