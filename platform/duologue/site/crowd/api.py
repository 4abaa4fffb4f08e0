from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.crowd import links, payouts
from annotation.crowd.funnel import build_funnel
from annotation.crowd.progress import decide_approval
from annotation.models import JoinLink, Participant, PaymentExport
from duologue.accounts.api import ReadableViewSet
from duologue.accounts.rest import IdCursorPagination


class LinkSerializer(serializers.ModelSerializer):
    url = serializers.SerializerMethodField()
    team = serializers.CharField(max_length=80)
    days = serializers.IntegerField(min_value=1, max_value=links.MAX_DAYS, default=links.DEFAULT_DAYS, write_only=True)

    class Meta:
        model = JoinLink
        fields = ["id", "url", "team", "platform", "days", *links.EDITABLE_FIELDS]
        read_only_fields = ["expires_at", "is_revoked", "codes"]

    def get_url(self, link: JoinLink) -> str:
        return links.get_study_url(link)


class LinkChangeSerializer(serializers.ModelSerializer):
    codes = serializers.DictField(child=serializers.CharField(), required=False)

    class Meta:
        model = JoinLink
        fields = links.EDITABLE_FIELDS
        extra_kwargs = {name: {"required": False} for name in links.EDITABLE_FIELDS}


class PaymentExportSerializer(serializers.ModelSerializer):
    class Meta:
        model = PaymentExport
        fields = ["id", "kind", "created_at", "content"]
        read_only_fields = ["content"]


class Links(ReadableViewSet):
    """Join links."""

    queryset = JoinLink.objects.select_related("team")
    serializer_class = LinkSerializer

    def create(self, request: Request, project_id: int) -> Response:
        data = self.get_validated_data(LinkSerializer)
        link = links.create_link(project=self.access.project, actor=self.access.user, **data)
        return Response(LinkSerializer(link).data, status=201)

    @extend_schema(request=LinkChangeSerializer)
    def partial_update(self, request: Request, project_id: int, pk: int) -> Response:
        """Changes the link, or revokes it with `is_revoked`."""
        link = self.get_object()
        links.update_link(link, self.access.user, **self.get_validated_data(LinkChangeSerializer))
        return Response(LinkSerializer(link).data)

    @extend_schema(responses=dict)
    @action(detail=True)
    def funnel(self, request: Request, project_id: int, pk: int) -> Response:
        return Response(build_funnel(self.get_object()))

    @extend_schema(methods=["get"], responses=dict)
    @extend_schema(methods=["post"], request=PaymentExportSerializer, responses={201: PaymentExportSerializer})
    @action(detail=True, methods=["get", "post"])
    def payments(self, request: Request, project_id: int, pk: int) -> Response:
        """POST exports what is due, and marks it as exported. GET lists the earlier files."""
        link = self.get_object()
        if request.method != "POST":
            return Response({"results": PaymentExportSerializer(link.exports.order_by("id"), many=True).data})
        export = payouts.create_export(link, self.get_validated_data(PaymentExportSerializer)["kind"], self.access.user)
        return Response(PaymentExportSerializer(export).data, status=201)


class ParticipantSerializer(serializers.ModelSerializer):
    id = serializers.IntegerField(source="user_id")

    class Meta:
        model = Participant
        exclude = ["user", "project", "wait_seconds", "has_lost_partner"]


class ApprovalSerializer(serializers.Serializer):
    is_approved = serializers.BooleanField()


class ParticipantPagination(IdCursorPagination):
    ordering = "user_id"


class Participants(ReadableViewSet):
    """The people who came through a join link. `id` is that of the person."""

    queryset = Participant.objects.all()
    serializer_class = ParticipantSerializer
    pagination_class = ParticipantPagination
    filterset_fields = ["stage", "outcome"]

    @extend_schema(request=ApprovalSerializer)
    @action(detail=True, methods=["post"])
    def approval(self, request: Request, project_id: int, pk: int) -> Response:
        participant: Any = self.get_object()
        decide_approval(participant, self.access.user, **self.get_validated_data(ApprovalSerializer))
        return Response(ParticipantSerializer(participant).data)
