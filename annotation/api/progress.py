from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.progress.external_authors import compute_external_author_stats
from annotation.progress.member_stats import compute_annotator_stats
from duologue.accounts.api import ProjectViewSet
from duologue.accounts.models import Membership


class AnnotatorSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="membership.user_id")
    username = serializers.CharField(source="membership.user.username")
    accepted = serializers.IntegerField()
    pending = serializers.IntegerField()
    returned = serializers.IntegerField()
    discarded = serializers.IntegerField()
    abandoned = serializers.IntegerField()
    utterance_length = serializers.FloatField(allow_null=True)
    copy_rate = serializers.FloatField(allow_null=True, help_text="From 0 to 1.")
    partners = serializers.IntegerField()


class Annotators(ProjectViewSet):
    permission = "can_see_work"
    queryset = Membership.objects.none()
    serializer_class = AnnotatorSerializer

    def list(self, request: Request, project_id: int) -> Response:
        """Statistics for the people whose work you see: everyone, your team, or yourself."""
        members = self.paginate_queryset(self.access.get_visible_memberships().select_related("user")) or []
        return self.get_paginated_response(
            AnnotatorSerializer(compute_annotator_stats(self.access.project, members), many=True).data
        )


class Authors(ProjectViewSet):
    permission = "can_oversee"

    @extend_schema(responses=dict)
    def list(self, request: Request, project_id: int) -> Response:
        """Statistics for each `author_id` of the deliveries that you see, the most troubled first."""
        return Response({"results": compute_external_author_stats(self.access)})
