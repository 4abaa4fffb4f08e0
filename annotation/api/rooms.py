from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.models import Room
from annotation.rooms.deadlines import close_room
from duologue.accounts.api import ReadableViewSet


class RoomSerializer(serializers.ModelSerializer):
    annotators = serializers.SlugRelatedField("user_id", source="seats", many=True, read_only=True)  # type: ignore[var-annotated]

    class Meta:
        model = Room
        fields = [
            "id",
            "phase",
            "article",
            "annotators",
            "dialogue",
            "stopped_by",
            "stopped_how",
            "abandoned_by",
            "created_at",
        ]


class Rooms(ReadableViewSet):
    """Rooms, in progress and ended."""

    queryset = Room.objects.prefetch_related("seats")
    serializer_class = RoomSerializer
    filterset_fields = ["phase"]

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def close(self, request: Request, project_id: int, pk: int) -> Response:
        """Ends the room. Its transcript is kept and its article's slot is released."""
        close_room(self.get_object())
        return Response(RoomSerializer(self.get_object()).data)
