import dataclasses
from typing import Any

from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.api import ReadableViewSet, build_id_field
from duologue.files import storage
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.models import Worker
from duologue.jobs.services import retry_job
from modeling.engine import settings
from modeling.models import Run
from modeling.runs.groups import start_group_scoring
from modeling.runs.managing import cancel_active_runs, require_readable_run, set_archived
from modeling.runs.starting import build_paper_table_settings, get_train_releases, start_runs


class RunSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")

    class Meta:
        model = Run
        fields = [
            "id",
            "release",
            *(field.name for field in dataclasses.fields(settings.Settings)),
            "train_on",
            "job",
            "state",
            "archived",
            "record",
        ]


class RunInFullSerializer(RunSerializer):
    class Meta(RunSerializer.Meta):
        fields = [*RunSerializer.Meta.fields, "seconds_left", "curve", "log"]


class _StartSerializer(serializers.Serializer):
    release = build_id_field()
    preset = serializers.ChoiceField(settings.PRESETS, default=settings.DEFAULT_PRESET)
    bertscore = serializers.BooleanField(default=True)


class EndpointSerializer(serializers.Serializer):
    endpoint = serializers.CharField(required=False, max_length=300, help_text="Only a site admin may name one.")
    key_variable = serializers.CharField(default=settings.DEFAULT_KEY_VARIABLE, max_length=100)
    concurrency = serializers.IntegerField(
        default=settings.DEFAULT_CONCURRENCY, min_value=1, max_value=settings.MAX_CONCURRENCY
    )
    max_tokens = serializers.IntegerField(required=False, min_value=1, max_value=10**6)


class NewRunSerializer(_StartSerializer, EndpointSerializer):
    model = serializers.ChoiceField(settings.MODELS)
    with_doc = serializers.BooleanField(default=False)
    seed = serializers.IntegerField(default=0, min_value=0, max_value=settings.MAX_SEED)
    beam = serializers.IntegerField(required=False, min_value=1, max_value=settings.MAX_BEAM)
    checkpoint = serializers.CharField(
        required=False, max_length=300, help_text="The name of a `pretrained` or `served` model."
    )
    tuning = serializers.ChoiceField(settings.TUNINGS, required=False)
    train_on = serializers.ListField(child=build_id_field(), default=list, max_length=20, help_text="Ids of releases.")
    train_percent = serializers.IntegerField(required=False, min_value=1, max_value=100)
    train_tokens = serializers.IntegerField(required=False, min_value=1, max_value=10**12)


class NewTableSerializer(_StartSerializer):
    seeds = serializers.ListField(
        child=serializers.IntegerField(min_value=0, max_value=settings.MAX_SEED), default=[0], min_length=1
    )


class ArchiveSerializer(serializers.Serializer):
    archived = serializers.BooleanField(default=True)


class GroupingSerializer(serializers.Serializer):
    group_by = serializers.ChoiceField(settings.GROUPINGS)


class WorkerSerializer(serializers.ModelSerializer):
    is_busy = serializers.BooleanField()

    class Meta:
        model = Worker
        fields = ["name", "queue", "device", "device_error", "packages", "is_busy"]


class Runs(ReadableViewSet):
    """Benchmark runs. `record.metrics` holds the scores once `state` is `done`. To cancel one, cancel its job."""

    queryset = Run.objects.for_lists()
    filterset_fields = ["model", "with_doc", "preset", "archived"]

    def get_serializer_class(self) -> type[RunSerializer]:
        return RunInFullSerializer if self.action == "retrieve" else RunSerializer

    @extend_schema(request=NewRunSerializer, responses={202: RunSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """A `served` run sends one request for each of the release's test pairs, at most."""
        data = self.get_validated_data(NewRunSerializer)
        connection = settings.Connection(data.pop("key_variable"), data.pop("concurrency"))
        train_on = [get_object_or_404(get_train_releases(self.access.user), pk=pk) for pk in data.pop("train_on")]
        release_id = data.pop("release")
        bertscore = data.pop("bertscore")
        runs = self._start_runs(
            release_id, [settings.Settings(**data)], bertscore, train_on=train_on, connection=connection
        )
        return Response(RunSerializer(runs[0]).data, status=202)

    @extend_schema(request=NewTableSerializer, responses={202: RunSerializer(many=True)})
    @action(detail=False, methods=["post"], pagination_class=None, filterset_fields=[])
    def table(self, request: Request, project_id: int) -> Response:
        """Starts the paper's eight models and `random`, for each seed."""
        data = self.get_validated_data(NewTableSerializer)
        settings_list = build_paper_table_settings(seeds=data["seeds"], preset=data["preset"])
        runs = self._start_runs(data["release"], settings_list, data["bertscore"])
        return Response(RunSerializer(runs, many=True).data, status=202)

    def _start_runs(
        self, release_id: int, settings_list: list[settings.Settings], bertscore: bool, **options: Any
    ) -> list[Run]:
        release = get_object_or_404(self.access.project.releases, pk=release_id)
        return start_runs(
            release=release, user=self.access.user, settings_list=settings_list, bertscore=bertscore, **options
        )

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, project_id: int, pk: int) -> Response:
        """Queues a failed or cancelled run again. It resumes from its last checkpoint."""
        set_archived(self.get_object(), archived=False)
        retry_job(self.get_object().job)
        return Response(RunSerializer(self.get_object()).data)

    @extend_schema(request=ArchiveSerializer)
    @action(detail=True, methods=["post"])
    def archive(self, request: Request, project_id: int, pk: int) -> Response:
        """Takes the run off the leaderboard, or with `archived: false` puts it back."""
        run = self.get_object()
        set_archived(run, **self.get_validated_data(ArchiveSerializer))
        return Response(RunSerializer(run).data)

    @extend_schema(request=None, responses=dict[str, int])
    @action(detail=False, methods=["post"])
    def cancel(self, request: Request, project_id: int) -> Response:
        """Cancels every queued or running run. `cancelled_count` is their number."""
        return Response({"cancelled_count": cancel_active_runs(self.access.project)})

    @extend_schema(responses={(200, "application/zip"): bytes})
    @action(detail=True)
    def download(self, request: Request, project_id: int, pk: int) -> StreamingHttpResponse:
        """The run's directory, zipped: its record, replies, log and weights."""
        run = require_readable_run(self.access, pk)
        return storage.stream_stored_zip(run.key, run.filename)

    @extend_schema(request=GroupingSerializer, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def groups(self, request: Request, project_id: int, pk: int) -> Response:
        """Starts a job whose `result.groups` has the scores for each team, topic or origin."""
        self.get_object()
        return build_accepted_response(
            start_group_scoring(self.access, pk, **self.get_validated_data(GroupingSerializer))
        )

    @extend_schema(responses=WorkerSerializer(many=True))
    @action(detail=False, pagination_class=None, filterset_fields=[])
    def workers(self, request: Request, project_id: int) -> Response:
        """The workers that are alive, with their devices."""
        return Response(WorkerSerializer(Worker.filter_alive(), many=True).data)
