from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation import jobs
from annotation.review import gold, scanning, waivers
from corpus import subsets
from corpus.jobs import EXPORT_DIALOGUES
from corpus.models import Dialogue
from corpus.models.subsets import MAX_NAME_LENGTH
from duologue.accounts.api import ProjectViewSet, build_id_field
from duologue.jobs.api import JobSerializer, build_accepted_response
from duologue.jobs.kinds import JobKind
from duologue.jobs.services import enqueue_job
from duologue.tracker import Tracker


class DialogueViewSet(ProjectViewSet):
    def pop_dialogue(self, data: dict) -> Dialogue:
        return get_object_or_404(self.access.project.dialogues, pk=data.pop("dialogue"))


class FlagSerializer(serializers.Serializer):
    dialogue = build_id_field()
    checker = serializers.CharField(max_length=60, help_text="The name that reviewers see.")
    comment = serializers.CharField(max_length=500, required=False, allow_blank=True)
    utterance = serializers.IntegerField(min_value=0, required=False, help_text="Its index.")
    revision = serializers.IntegerField(required=False, help_text="The dialogue's revision that was checked.")


class Flags(DialogueViewSet):
    permission = "can_review"

    @extend_schema(request=FlagSerializer, responses={201: None})
    def create(self, request: Request, project_id: int) -> Response:
        """Adds an outside checker's flag. A dialogue that awaits review is then read, even in a batch."""
        data = self.get_validated_data(FlagSerializer)
        scanning.add_external_flag(dialogue=self.pop_dialogue(data), **data)
        return Response(status=201)


class Scans(ProjectViewSet):
    @extend_schema(request=None, responses={202: JobSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Starts a job that adds the content flags that accepted and waiting dialogues lack."""
        return build_accepted_response(
            enqueue_job(jobs.SCAN_DIALOGUES, project=self.access.project, user=self.access.user)
        )


class WaiverSerializer(serializers.Serializer):
    dialogue = build_id_field()
    rule = serializers.ChoiceField(waivers.WAIVABLE_RULES)
    reason = serializers.CharField(max_length=2000)


class Waivers(DialogueViewSet):
    @extend_schema(request=WaiverSerializer, responses={201: dict[str, str]})
    def create(self, request: Request, project_id: int) -> Response:
        """Waives a rule that a returned dialogue violates. `state` is its new state."""
        data = self.get_validated_data(WaiverSerializer)
        dialogue = self.pop_dialogue(data)
        waivers.waive_rule(access=self.access, dialogue=dialogue, **data)
        return Response({"state": dialogue.state}, status=201)


class GoldSerializer(serializers.Serializer):
    dialogue = build_id_field()
    is_gold = serializers.BooleanField(default=True)


class Gold(DialogueViewSet):
    @extend_schema(request=GoldSerializer, responses={201: None})
    def create(self, request: Request, project_id: int) -> Response:
        """Makes a decided dialogue gold, or with `is_gold: false` an ordinary one."""
        data = self.get_validated_data(GoldSerializer)
        gold.set_gold(access=self.access, dialogue=self.pop_dialogue(data), **data)
        return Response(status=201)


class SelectionSerializer(serializers.Serializer):
    filters = serializers.DictField(child=serializers.CharField(), help_text="The parameters of `dialogues/`.")


class TagSerializer(SelectionSerializer):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    is_set = serializers.BooleanField(default=True)


class Selection(ProjectViewSet):
    """Actions on all dialogues that match `filters`."""

    def _find_ids(self, filters: dict[str, str]) -> list[int]:
        return sorted(subsets.filter_dialogues(self.access.project, filters).values_list("id", flat=True))

    def _start_job(self, kind: JobKind) -> Response:
        dialogue_ids = self._find_ids(self.get_validated_data(SelectionSerializer)["filters"])
        return build_accepted_response(
            enqueue_job(kind, project=self.access.project, user=self.access.user, dialogue_ids=dialogue_ids)
        )

    @extend_schema(request=TagSerializer, responses=dict[str, int])
    @action(detail=False, methods=["post"])
    def tag(self, request: Request, project_id: int) -> Response:
        """Adds the tag, or with `is_set: false` removes it."""
        data = self.get_validated_data(TagSerializer)
        dialogue_ids = self._find_ids(data.pop("filters"))
        return Response(
            {
                "count": subsets.set_tag(
                    project=self.access.project, dialogue_ids=dialogue_ids, tracker=Tracker(), **data
                )
            }
        )

    @extend_schema(request=SelectionSerializer, responses={202: JobSerializer})
    @action(detail=False, methods=["post"])
    def reopen(self, request: Request, project_id: int) -> Response:
        """Sends the accepted ones back to review."""
        return self._start_job(jobs.REOPEN_DIALOGUES)

    @extend_schema(request=SelectionSerializer, responses={202: JobSerializer})
    @action(detail=False, methods=["post"])
    def export(self, request: Request, project_id: int) -> Response:
        """Starts a job whose `result.export` is for `exports/ID/`."""
        return self._start_job(EXPORT_DIALOGUES)
