from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from corpus import jobs
from corpus.api.searching import SearchableViewSet
from corpus.articles.decisions import MAX_DECISIONS, check_decision, decide_articles
from corpus.articles.settings import export_article_settings, validate_article_settings
from corpus.filters import ArticleFilterSet
from corpus.models import Article, ArticleSettings
from corpus.topics import MAX_NAME_LENGTH
from duologue.accounts.api import ProjectViewSet
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.services import enqueue_job
from duologue.versions import compute_version


class ArticleSerializer(serializers.ModelSerializer):
    class Meta:
        model = Article
        fields = [
            "id", "title", "text", "topic", "status", "reason", "label", "guess", "confidence", "decided",
            "url", "published_on", "document_id", "superseded",
        ]  # fmt: skip


class BulkDecisionSerializer(serializers.Serializer):
    category = serializers.CharField(
        max_length=MAX_NAME_LENGTH, help_text="A built-in category, one of the project's own topics, or `unsuitable`."
    )


class ArticleDecisionSerializer(BulkDecisionSerializer):
    articles = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**63 - 1), min_length=1, max_length=MAX_DECISIONS
    )


class Articles(SearchableViewSet):
    """Every article that was read, with what the filter made of it."""

    queryset = Article.objects.defer("fingerprint")
    serializer_class = ArticleSerializer
    filterset_class = ArticleFilterSet

    @extend_schema(request=ArticleDecisionSerializer, responses=dict[str, int])
    @action(detail=False, methods=["post"])
    def decide(self, request: Request, project_id: int) -> Response:
        """Gives articles a category, which accepts them if the project collects it. Counts the results."""
        data = self.get_validated_data(ArticleDecisionSerializer)
        categories = dict.fromkeys(data["articles"], data["category"])
        return Response(decide_articles(project=self.access.project, user=self.access.user, categories=categories))

    @extend_schema(request=BulkDecisionSerializer, responses={202: JobSerializer}, filters=True)
    @action(detail=False, methods=["post"], url_path="decide-held")
    def decide_held(self, request: Request, project_id: int) -> Response:
        """Starts a job that gives a category to every held article that matches the query's filters."""
        taxonomy = ArticleSettings.get_for_project(self.access.project).build_taxonomy()
        category = check_decision(self.get_validated_data(BulkDecisionSerializer)["category"], taxonomy)
        article_ids = ArticleFilterSet(request.query_params, self.get_queryset(), request=request).find_held_ids()
        job = enqueue_job(
            jobs.DECIDE_ARTICLES,
            project=self.access.project,
            user=self.access.user,
            article_ids=article_ids,
            category=category,
        )
        return build_accepted_response(job)


class FilterChangeSerializer(serializers.Serializer):
    settings = serializers.DictField(help_text="Some of the keys that GET returns.")
    dry_run = serializers.BooleanField(default=False, help_text="Reports what would happen, and stores nothing.")


class Filter(ProjectViewSet):
    """The project's topics, quotas and filter settings."""

    queryset = ArticleSettings.objects.none()
    serializer_class = FilterChangeSerializer
    pagination_class = None

    @extend_schema(responses=dict[str, Any])
    def list(self, request: Request, project_id: int) -> Response:
        return Response(export_article_settings(self.access.project))

    @extend_schema(responses={202: JobSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Starts a job that saves the given settings and filters the stored articles again."""
        data = self.get_validated_data(FilterChangeSerializer)
        project = self.access.project
        settings = ArticleSettings.get_for_project(project)
        changes = validate_article_settings(project, data["settings"])
        version = compute_version(settings.get_values(changes))
        kind = jobs.PREVIEW_FILTER if data["dry_run"] else jobs.APPLY_FILTER
        return build_accepted_response(
            enqueue_job(kind, project=project, user=self.access.user, changes=changes, version=version)
        )
