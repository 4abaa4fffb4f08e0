from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from corpus.api.grounding import GroundedUtterancesSerializer
from corpus.api.searching import SearchableViewSet
from corpus.article_visibility import can_see_article
from corpus.dialogues.grounding import get_groundings
from corpus.dialogues.queries import get_corpus_counts, get_visible_dialogues
from corpus.filters import DialogueFilterSet
from corpus.models import Dialogue
from corpus.reports.groups import GROUPING_LABELS
from corpus.reports.report_cache import ReportScope, get_report_or_job
from corpus.subsets import find_subset
from duologue.accounts.api import ProjectViewSet
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.models import Job
from duologue.text.turns import HUMAN, WRITERS


class UtteranceSerializer(serializers.Serializer):
    speaker = serializers.CharField()
    text = serializers.CharField()
    written_by = serializers.ChoiceField(WRITERS, default=HUMAN)


class DialogueSerializer(serializers.ModelSerializer):
    revision = serializers.IntegerField(source="revision_number")
    scenario = serializers.CharField(source="revision.scenario")
    utterances = serializers.ListField(source="revision.records", child=UtteranceSerializer())

    class Meta:
        model = Dialogue
        fields = [
            "id",
            "name",
            "state",
            "topic",
            "article",
            "revision",
            "review_round",
            "scenario",
            "utterances",
            "created_at",
        ]


class Dialogues(SearchableViewSet):
    """Dialogues at their current revision. Annotators see only their own."""

    permission = "is_member"
    queryset = Dialogue.objects.none()
    serializer_class = DialogueSerializer
    filterset_class = DialogueFilterSet

    def get_queryset(self) -> QuerySet[Dialogue]:
        return get_visible_dialogues(self.access).prefetch_related("revisions")

    @extend_schema(responses=GroundedUtterancesSerializer)
    @action(detail=True)
    def grounding(self, request: Request, project_id: int, pk: int) -> Response:
        """What each utterance rests on. `utterances` is empty if the article has no text, or you may not see it."""
        dialogue = self.get_object()
        is_visible = can_see_article(self.access, dialogue.article_id)
        return Response({"utterances": get_groundings(dialogue.revision) if is_visible else []})


class CountsSerializer(serializers.Serializer):
    articles = serializers.IntegerField()
    dialogues = serializers.IntegerField()
    utterances = serializers.IntegerField()


class CorpusCountsSerializer(serializers.Serializer):
    total = CountsSerializer()
    topics = serializers.DictField(child=CountsSerializer())


class ReportQuerySerializer(serializers.Serializer):
    subset = serializers.CharField(required=False, help_text="The name of a saved filter.")
    release = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1, help_text="Its number.")
    group_by = serializers.ChoiceField(list(GROUPING_LABELS), required=False)


class Reports(ProjectViewSet):
    @extend_schema(responses=CorpusCountsSerializer)
    @action(detail=False)
    def counts(self, request: Request, project_id: int) -> Response:
        """Counts of the accepted dialogues."""
        return Response(get_corpus_counts(self.access.project))

    @extend_schema(parameters=[ReportQuerySerializer], responses={200: dict, 202: JobSerializer})
    @action(detail=False)
    def corpus(self, request: Request, project_id: int) -> Response:
        """The full report. After a large import it answers 202 with a job; ask again when that is done."""
        project = self.access.project
        query = ReportQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        subset_name, number, group_by = map(query.validated_data.get, ("subset", "release", "group_by"))
        release = get_object_or_404(project.releases, number=number) if number else None
        scope = ReportScope(project, release, find_subset(project, subset_name) if subset_name else None)
        report = get_report_or_job(scope, self.access.user, group_by)
        return build_accepted_response(report) if isinstance(report, Job) else Response(report)
