from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from corpus.models import Release
from duologue.accounts.api import ProjectViewSet
from duologue.files.csv_export import build_attachment_response
from modeling.api.runs import RunSerializer
from modeling.engine.metrics import PRIMARY_METRIC_LABELS
from modeling.leaderboard.boards import build_leaderboards, set_primary_metric
from modeling.leaderboard.comparisons import compare_rows, find_differing_pairs
from modeling.runs.uploads import export_test_contexts, upload_replies


class RepliesSerializer(serializers.Serializer):
    system = serializers.CharField(max_length=80)
    file = serializers.FileField(help_text="JSON Lines, CSV or Excel, with `id` and `reply`.")
    bertscore = serializers.BooleanField(default=True)


class LeaderboardSettingsSerializer(serializers.Serializer):
    primary_metric = serializers.ChoiceField(list(PRIMARY_METRIC_LABELS))


class Leaderboards(ProjectViewSet):
    """A release's leaderboard, by the release's id."""

    queryset = Release.objects.defer("revision_ids")

    @extend_schema(responses=dict)
    def retrieve(self, request: Request, project_id: int, pk: int) -> Response:
        """`boards` has one entry for each way of scoring, with its `rows` and its with-doc `twins`."""
        return Response({"boards": build_leaderboards(self.get_object())})

    @extend_schema(parameters=[OpenApiParameter(name, required=True) for name in ("first", "second")], responses=dict)
    @action(detail=True)
    def comparison(self, request: Request, project_id: int, pk: int) -> Response:
        """Tests the row whose `id` is `first` against `second`, and lists the `pairs` on which they differ most."""
        comparison = compare_rows(
            self.get_object(), *(request.query_params.get(name, "") for name in ("first", "second"))
        )
        return Response(comparison | {"pairs": find_differing_pairs(comparison, self.access.user)})

    @extend_schema(request=LeaderboardSettingsSerializer, responses=LeaderboardSettingsSerializer)
    @action(detail=False, methods=["post"], url_path="settings")
    def update_settings(self, request: Request, project_id: int) -> Response:
        """Sets the metric by which all of the project's leaderboards rank runs and give verdicts."""
        data = self.get_validated_data(LeaderboardSettingsSerializer)
        set_primary_metric(project_id=self.access.project.pk, actor=self.access.user, **data)
        return Response(data)

    @extend_schema(responses={(200, "application/jsonl"): bytes})
    @action(detail=True)
    def contexts(self, request: Request, project_id: int, pk: int) -> HttpResponse:
        """The test contexts, for a system of your own to reply to."""
        return build_attachment_response(export_test_contexts(self.get_object()), "contexts.jsonl", "application/jsonl")

    @extend_schema(request=RepliesSerializer, responses={202: RunSerializer})
    @action(detail=True, methods=["post"], parser_classes=[parsers.MultiPartParser])
    def replies(self, request: Request, project_id: int, pk: int) -> Response:
        """Scores that system's replies, as an unverified run."""
        run = upload_replies(
            release=self.get_object(), user=self.access.user, **self.get_validated_data(RepliesSerializer)
        )
        return Response(RunSerializer(run).data, status=202)
