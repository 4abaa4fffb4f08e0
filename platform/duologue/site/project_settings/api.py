from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.api import ProjectViewSet
from duologue.site.project_settings.services import apply_settings, export_settings


class ApplySerializer(serializers.Serializer):
    settings = serializers.DictField(help_text="As in a settings file. What it does not name is left alone.")
    dry_run = serializers.BooleanField(default=False)


class Settings(ProjectViewSet):
    pagination_class = None

    @extend_schema(responses=dict)
    def list(self, request: Request, project_id: int) -> Response:
        """The project's template, and the settings that differ from it."""
        return Response(export_settings(self.access.project))

    @extend_schema(request=ApplySerializer, responses=dict)
    def create(self, request: Request, project_id: int) -> Response:
        """Applies all of `settings` or, on an error, none. Returns `changed_keys`."""
        data = self.get_validated_data(ApplySerializer)
        changes = apply_settings(
            project=self.access.project, document=data["settings"], actor=self.access.user, dry_run=data["dry_run"]
        )
        return Response({"changed_keys": [*changes]})
