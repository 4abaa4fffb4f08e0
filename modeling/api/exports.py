from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from corpus.releases.chat import get_article_warning
from corpus.releases.options import ASSISTANT_SPEAKERS, EXTRA_FORMATS, MIN_MAX_TOKENS, ChatOptions
from corpus.uploads import stream_export
from duologue.accounts.api import ProjectViewSet, build_id_field
from duologue.errors import BadInput
from duologue.jobs.api import JobSerializer, build_accepted_response
from modeling.exports import start_export


class NewExportSerializer(serializers.Serializer):
    release = build_id_field()
    format = serializers.ChoiceField(EXTRA_FORMATS)
    assistant_speaker = serializers.ChoiceField(ASSISTANT_SPEAKERS, required=False)
    system_template = serializers.CharField(required=False, allow_blank=True, max_length=10_000)
    max_tokens = serializers.IntegerField(required=False, min_value=MIN_MAX_TOKENS, max_value=10**7)
    tokenizer = serializers.CharField(required=False, max_length=300)
    without_article = serializers.BooleanField(
        default=False, help_text="Confirms chat examples that lack their article."
    )


class Exports(ProjectViewSet):
    @extend_schema(request=NewExportSerializer, responses={202: JobSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Starts a job that converts a release. Its `result.export` is the id to download."""
        data = self.get_validated_data(NewExportSerializer)
        release = get_object_or_404(self.access.project.releases, pk=data.pop("release"))
        format_name, is_confirmed = data.pop("format"), data.pop("without_article")
        options = ChatOptions(**data)
        if format_name == "chat" and not is_confirmed and (warning := get_article_warning(release.manifest, options)):
            raise BadInput(f"{warning} (without_article=false)")
        return build_accepted_response(
            start_export(release=release, user=self.access.user, format_name=format_name, options=options)
        )

    @extend_schema(responses={(200, "application/zip"): bytes})
    def retrieve(self, request: Request, project_id: int, pk: int) -> StreamingHttpResponse:
        """The zip of a job's `result.export`. It is kept for a day."""
        return stream_export(self.access.project, pk)
