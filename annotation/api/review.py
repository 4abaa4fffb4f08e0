from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.review.queue import claim_next_dialogue
from annotation.review.verdicts import mask_text, submit_verdict
from annotation.rework.citations import correct_citations
from annotation.rework.reopening import reopen_verdict
from corpus.api.grounding import build_citations_field
from corpus.dialogues.queries import get_visible_dialogues
from corpus.models import Verdict
from corpus.models.review import RATING_GRADES
from corpus.subsets import find_subset
from duologue.accounts.api import ProjectViewSet, ReadableViewSet, build_id_field


class VerdictSerializer(serializers.ModelSerializer):
    dialogue = serializers.IntegerField(source="revision.dialogue_id", min_value=1, max_value=2**63 - 1)
    revision = serializers.IntegerField(source="revision.number", read_only=True)
    review_round = serializers.IntegerField(required=False, help_text="The dialogue's round that you read.")
    reasons = serializers.ListField(child=serializers.CharField(), required=False)
    notes = serializers.DictField(child=serializers.CharField(max_length=2000), source="notes_by_index", required=False)
    edits = serializers.DictField(
        child=serializers.CharField(trim_whitespace=False),
        source="edits_by_index",
        required=False,
        help_text="Corrected texts, by index.",
    )
    labels = serializers.DictField(child=serializers.CharField(), source="labels_by_index", required=False)
    ratings = serializers.DictField(child=serializers.ChoiceField(RATING_GRADES), required=False)

    class Meta:
        model = Verdict
        read_only_fields = ["reviewer", "basis", "in_force", "created_at"]
        fields = [
            "id",
            "dialogue",
            "revision",
            "review_round",
            "decision",
            "reasons",
            "comment",
            "notes",
            "edits",
            "labels",
            "ratings",
            *read_only_fields,
        ]
        validators: list[object] = []


class ClaimSerializer(serializers.Serializer):
    subset = serializers.CharField(required=False, help_text="The name of a subset to take it from.")


class Verdicts(ReadableViewSet):
    """Decisions on dialogues. A reviewer sees their own, so that a second opinion is independent."""

    permission = "can_review"
    queryset = Verdict.objects.none()
    serializer_class = VerdictSerializer

    def get_queryset(self) -> QuerySet[Verdict]:
        verdicts = self.access.project.verdicts.select_related("revision")
        return verdicts if self.access.can_manage else verdicts.filter(reviewer=self.access.user)

    def create(self, request: Request, project_id: int) -> Response:
        data = self.get_validated_data(VerdictSerializer)
        dialogue = get_object_or_404(self.access.project.dialogues, pk=data.pop("revision")["dialogue_id"])
        arguments = {name.removesuffix("_by_index"): value for name, value in data.items()}
        verdict = submit_verdict(access=self.access, dialogue=dialogue, **arguments)
        verdict.refresh_from_db()
        return Response(VerdictSerializer(verdict).data, status=201)

    @extend_schema(request=ClaimSerializer, responses=dict[str, int | None])
    @action(detail=False, methods=["post"])
    def claim(self, request: Request, project_id: int) -> Response:
        """Claims the next dialogue in the queue. `dialogue` is its id, or null when none waits."""
        name = self.get_validated_data(ClaimSerializer).get("subset")
        return Response(
            {"dialogue": claim_next_dialogue(self.access, find_subset(self.access.project, name) if name else None)}
        )

    @extend_schema(request=None, responses=dict[str, list[int]])
    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, project_id: int, pk: int) -> Response:
        """Sends the dialogue back to review. `releases` lists the numbers of those that hold it."""
        verdict = self.get_object()
        releases = reopen_verdict(
            access=self.access, dialogue=verdict.revision.dialogue, review_round=verdict.review_round
        )
        return Response({"releases": releases})


class MaskSerializer(serializers.Serializer):
    dialogue = build_id_field()
    text = serializers.CharField(max_length=1000)


class Masks(ProjectViewSet):
    permission = "can_review"

    @extend_schema(request=MaskSerializer, responses={201: dict[str, int]})
    def create(self, request: Request, project_id: int) -> Response:
        """Masks every occurrence of `text` in the dialogue's later releases. `masked_count` is their number."""
        data = self.get_validated_data(MaskSerializer)
        dialogue = get_object_or_404(self.access.project.dialogues, pk=data["dialogue"])
        return Response(
            {"masked_count": mask_text(access=self.access, dialogue=dialogue, text=data["text"])}, status=201
        )


class CitationsSerializer(serializers.Serializer):
    dialogue = build_id_field()
    utterance = serializers.IntegerField(min_value=0, help_text="Its index.")
    citations = build_citations_field()
    revision = serializers.IntegerField(required=False, help_text="The dialogue's revision that you read.")


class Citations(ProjectViewSet):
    permission = "is_member"

    @extend_schema(request=CitationsSerializer, responses={201: CitationsSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Replaces an utterance's citations. For reviewers, and for its author while the dialogue is returned."""
        data = self.get_validated_data(CitationsSerializer)
        dialogue = get_object_or_404(get_visible_dialogues(self.access), pk=data["dialogue"])
        arguments = {key: value for key, value in data.items() if key != "dialogue"}
        correct_citations(access=self.access, dialogue=dialogue, **arguments)
        return Response(data, status=201)
