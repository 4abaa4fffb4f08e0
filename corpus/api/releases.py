from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from corpus import jobs
from corpus.models import DatasetCard, Release
from corpus.releases.cards import SECTION_TITLES
from corpus.releases.options import EXTRA_FORMATS
from corpus.releases.publishing import REPO_ID_PATTERN
from duologue.accounts.access import require_access
from duologue.accounts.api import ProjectViewSet, ReadableViewSet
from duologue.files import storage
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.services import enqueue_job


class ReleaseSerializer(serializers.ModelSerializer):
    class Meta:
        model = Release
        fields = ["id", "number", "lineage", "created_at", "manifest"]


class NewReleaseSerializer(serializers.Serializer):
    seed = serializers.IntegerField(default=0, min_value=0, max_value=2**31 - 1)
    held_out_percent = serializers.FloatField(
        default=5, min_value=0.1, max_value=33, help_text="For dev, and for test."
    )
    formats = serializers.ListField(child=serializers.ChoiceField(EXTRA_FORMATS), default=list)
    article_text = serializers.BooleanField(default=True)
    licence = serializers.CharField(default="", allow_blank=True, max_length=500)
    resplit = serializers.BooleanField(default=False, help_text="Places every article again, in a new lineage.")
    subset = serializers.CharField(default="", allow_blank=True, help_text="The name of a saved filter.")
    metadata_keys = serializers.ListField(child=serializers.CharField(), default=list)
    article_licences = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="If any, only articles with these have their text."
    )
    require_reviewed = serializers.BooleanField(default=False, help_text="For the dialogues of dev and test.")


class PublicationSerializer(serializers.Serializer):
    repo_id = serializers.RegexField(REPO_ID_PATTERN)
    config = serializers.CharField(default="", max_length=80, help_text="By default, the project's name.")
    public = serializers.BooleanField(default=False)


class CardSerializer(serializers.ModelSerializer):
    class Meta:
        model = DatasetCard
        fields = list(SECTION_TITLES)


class Releases(ReadableViewSet):
    """Frozen copies of the accepted dialogues, split into train, dev and test."""

    queryset = Release.objects.defer("revision_ids")
    serializer_class = ReleaseSerializer

    @extend_schema(request=NewReleaseSerializer, responses={202: JobSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Starts a job whose `result.release` is the new release's id."""
        data = self.get_validated_data(NewReleaseSerializer)
        return build_accepted_response(
            enqueue_job(jobs.CREATE_RELEASE, project=self.access.project, user=self.access.user, **data)
        )

    @extend_schema(responses=dict)
    @action(detail=True)
    def report(self, request: Request, project_id: int, pk: int) -> Response:
        """The report on the release, as `reports/corpus/` gives it for the project."""
        return Response(self.get_object().report)

    @extend_schema(responses={(200, "application/zip"): bytes})
    @action(detail=True)
    def download(self, request: Request, project_id: int, pk: int) -> StreamingHttpResponse:
        """The release's folder, zipped."""
        release = self.get_object()
        return storage.stream_stored_zip(release.key, release.filename)

    @extend_schema(request=PublicationSerializer, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def publish(self, request: Request, project_id: int, pk: int) -> Response:
        """For site admins. Starts a job that uploads the release to Hugging Face, as one config of a dataset."""
        require_access("can_use_outside_services", project_id, self.access.user)
        data = self.get_validated_data(PublicationSerializer) | {"release_id": self.get_object().pk}
        return build_accepted_response(
            enqueue_job(jobs.PUBLISH_RELEASE, project=self.access.project, user=self.access.user, **data)
        )


class Card(ProjectViewSet):
    """The sections of the dataset card, in Markdown."""

    queryset = DatasetCard.objects.none()
    serializer_class = CardSerializer
    pagination_class = None

    @extend_schema(responses=dict[str, str])
    def list(self, request: Request, project_id: int) -> Response:
        return Response(CardSerializer(DatasetCard.get_for_project(project_id)).data)

    @extend_schema(responses=CardSerializer)
    def create(self, request: Request, project_id: int) -> Response:
        """Replaces the sections that are given."""
        card = DatasetCard.objects.update_or_create(
            project_id=project_id, defaults=self.get_validated_data(CardSerializer)
        )[0]
        return Response(CardSerializer(card).data)
