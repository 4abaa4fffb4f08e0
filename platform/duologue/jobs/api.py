from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.api import ReadableViewSet
from duologue.jobs import services
from duologue.jobs.models import Job


class JobSerializer(serializers.ModelSerializer):
    lacks_worker = serializers.BooleanField(read_only=True)
    lacks_packages = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = Job
        fields = [
            "id", "kind", "state", "stage", "done", "total", "result", "error", "created_at", "finished_at",
            "lacks_worker", "lacks_packages",
        ]  # fmt: skip


def build_accepted_response(job: Job) -> Response:
    return Response(JobSerializer(job).data, status=202)


class Jobs(ReadableViewSet):
    """Background work. Poll a job until its state is `done`, `failed` or `cancelled`."""

    permission = "can_oversee"
    queryset = Job.objects.none()
    serializer_class = JobSerializer
    filterset_fields = ["state"]

    def get_queryset(self) -> QuerySet[Job]:
        return services.get_visible_jobs(self.access)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, project_id: int, pk: int) -> Response:
        """Asks the job to stop."""
        services.request_job_cancellation(self.get_object())
        return Response(JobSerializer(self.get_object()).data)
