from dataclasses import asdict

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.jobs import IMPORT_DELIVERY
from annotation.review.deliveries import DeliveryOptions
from annotation.review.delivery_files import COLUMN_ALIASES
from corpus.api.imports import FilesSerializer, UploadViewSet
from corpus.articles import reservations
from corpus.topics import MAX_NAME_LENGTH
from duologue.accounts.api import ProjectViewSet
from duologue.accounts.members import get_or_create_team
from duologue.accounts.models import Team
from duologue.files.tables import parse_column_mapping
from duologue.jobs.api import JobSerializer


class DeliverySerializer(FilesSerializer):
    columns = serializers.ListField(child=serializers.CharField(), default=list, help_text="Each is `FIELD=NAME`.")
    team = serializers.CharField(required=False, max_length=80, help_text="For admins. A lead delivers for their team.")


class Deliveries(UploadViewSet):
    permission = "can_oversee"

    @extend_schema(request=DeliverySerializer, responses={202: JobSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Checks and queues a supplier's dialogues. The job's `result.dialogues` has the outcome of each."""
        data = self.get_validated_data(DeliverySerializer)
        team_name = data.get("team", "") if self.access.can_manage else ""
        team_id = None if self.access.can_manage else self.access.team_id
        if team_name and not data["dry_run"]:  # now, so that the team's lead sees the job
            team = get_or_create_team(self.access.project, team_name)
            team_id = team.pk if team else None
        options = DeliveryOptions(
            parse_column_mapping(data["columns"], COLUMN_ALIASES), data["encoding"], data["dry_run"], data["keep_keys"]
        )
        return self.start_import(
            IMPORT_DELIVERY, data["files"], team_id=team_id, team_name=team_name, options=asdict(options)
        )

    @extend_schema(parameters=[OpenApiParameter("team", description="For admins.")], responses=dict)
    @action(detail=False)
    def articles(self, request: Request, project_id: int) -> Response:
        """The articles that are reserved for your team. A delivery names one by its `article_id`."""
        teams = self.access.project.teams.filter(name=request.query_params.get("team", "").replace("\0", ""))
        team_id = teams.values_list("id", flat=True).first() if self.access.can_manage else self.access.team_id
        return Response({"results": reservations.list_reserved_articles(self.access.project, team_id, self.access)})


class ReservationSerializer(serializers.Serializer):
    team = serializers.CharField(max_length=80)
    count = serializers.IntegerField(min_value=1, max_value=reservations.MAX_RESERVED_AT_ONCE)
    topic = serializers.CharField(max_length=MAX_NAME_LENGTH, required=False)


class TeamSerializer(serializers.Serializer):
    team = serializers.CharField(max_length=80)


class Reservations(ProjectViewSet):
    def _get_team(self, name: str) -> Team:
        return get_object_or_404(self.access.project.teams, name=name)

    @extend_schema(request=ReservationSerializer, responses={201: dict[str, int]})
    def create(self, request: Request, project_id: int) -> Response:
        """Reserves `count` more unused articles for a team's deliveries."""
        data = self.get_validated_data(ReservationSerializer)
        count = reservations.reserve_articles(team=self._get_team(data.pop("team")), actor=self.access.user, **data)
        return Response({"reserved_count": count}, status=201)

    @extend_schema(request=TeamSerializer, responses=dict[str, int])
    @action(detail=False, methods=["post"])
    def cancel(self, request: Request, project_id: int) -> Response:
        """Gives a team's articles back to the rooms."""
        team = self._get_team(self.get_validated_data(TeamSerializer)["team"])
        return Response({"cancelled_count": reservations.cancel_reservations(team=team, actor=self.access.user)})
