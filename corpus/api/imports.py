from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from corpus import jobs
from corpus.articles.parsing import ImportOptions
from corpus.forms import DATE_ORDER_CHOICES, FIELD_LABELS
from corpus.models import Import
from corpus.topics import MAX_NAME_LENGTH
from corpus.uploads import save_upload
from duologue.accounts.api import ProjectViewSet
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.kinds import JobKind
from duologue.jobs.services import enqueue_job


class FilesSerializer(serializers.Serializer):
    files = serializers.ListField(child=serializers.FileField(), min_length=1)
    encoding = serializers.CharField(
        default="", max_length=40, help_text="Such as gbk or cp1252. By default, detected."
    )
    dry_run = serializers.BooleanField(default=False, help_text="Reports what would happen, and stores nothing.")
    keep_keys = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="The extra keys and columns to store as metadata."
    )


class ArticleImportSerializer(FilesSerializer):
    text_column = serializers.CharField(required=False)
    title_column = serializers.CharField(required=False)
    label_column = serializers.CharField(required=False)
    url_column = serializers.CharField(required=False)
    date_column = serializers.CharField(required=False)
    id_column = serializers.CharField(required=False)
    licence_column = serializers.CharField(required=False)
    date_order = serializers.ChoiceField(DATE_ORDER_CHOICES[1:], required=False)
    training_only = serializers.BooleanField(default=False)
    topic = serializers.CharField(default="", max_length=MAX_NAME_LENGTH, help_text="Replaces every article's label.")


class CorpusImportSerializer(FilesSerializer):
    source = serializers.CharField(required=False, max_length=500)  # type: ignore[assignment]
    licence = serializers.CharField(required=False, max_length=500)
    mix = serializers.BooleanField(default=False, help_text="Confirms an import beside other data.")


class UploadViewSet(ProjectViewSet):
    parser_classes = [MultiPartParser]

    def start_import(self, kind: JobKind, files: list, **parameters: Any) -> Response:
        project = self.access.project
        upload = save_upload(project=project, files=files, user=self.access.user)
        return build_accepted_response(
            enqueue_job(kind, project=project, user=self.access.user, upload_id=upload.pk, **parameters)
        )


class ImportSerializer(serializers.ModelSerializer):
    class Meta:
        model = Import
        fields = ["id", "kind", "name", "team", "created_by", "created_at", "undone_at", "job", "counts"]


class Imports(mixins.ListModelMixin, UploadViewSet):
    """Imports. Each upload starts a job, whose `result` holds the counts."""

    queryset = Import.objects.all()
    serializer_class = ImportSerializer

    @extend_schema(request=None, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, project_id: int, pk: int) -> Response:
        """Starts a job that removes what the import stored and nothing else uses."""
        job = enqueue_job(
            jobs.UNDO_IMPORT, project=self.access.project, user=self.access.user, import_id=self.get_object().pk
        )
        return build_accepted_response(job)

    @extend_schema(request=ArticleImportSerializer, responses={202: JobSerializer})
    @action(detail=False, methods=["post"])
    def articles(self, request: Request, project_id: int) -> Response:
        """Imports and filters articles. A long PDF, DOCX or Markdown document is split into passages."""
        data = self.get_validated_data(ArticleImportSerializer)
        columns = {name: data[f"{name}_column"] for name in FIELD_LABELS if f"{name}_column" in data}
        options = ImportOptions(
            columns,
            data.get("date_order", ""),
            data["training_only"],
            data["encoding"],
            data["dry_run"],
            data["keep_keys"],
            data["topic"],
        )
        return self.start_import(jobs.IMPORT_ARTICLES, data["files"], options=asdict(options))

    @extend_schema(request=CorpusImportSerializer, responses={202: JobSerializer})
    @action(detail=False, methods=["post"])
    def corpus(self, request: Request, project_id: int) -> Response:
        """Imports a finished corpus."""
        data = self.get_validated_data(CorpusImportSerializer)
        files = data.pop("files")
        return self.start_import(jobs.IMPORT_CORPUS, files, options=dict(data))
