from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from corpus.models import CitationSource
from duologue.accounts.api import ProjectViewSet
from duologue.text.grounding import ground_utterances
from duologue.text.grounding.article import MAX_ARTICLE_CHARACTERS
from duologue.text.turns import MAX_TEXT_LENGTH

_MAX_UTTERANCES = 200


def build_citations_field() -> serializers.ListField:
    span = serializers.ListField(child=serializers.IntegerField(min_value=0), min_length=2, max_length=2)
    return serializers.ListField(child=span, help_text="Each is [start, end] in code points of the article's text.")


class ConflictSerializer(serializers.Serializer):
    utterance_value = serializers.CharField()
    article_value = serializers.CharField()


class GroundingSerializer(serializers.Serializer):
    citations = build_citations_field()
    citation_source = serializers.ChoiceField(CitationSource.values, default=CitationSource.AUTOMATIC.value)
    support_score = serializers.FloatField()
    conflicts = ConflictSerializer(many=True)


class GroundedUtterancesSerializer(serializers.Serializer):
    utterances = GroundingSerializer(many=True)


class GroundingCheckSerializer(serializers.Serializer):
    article_text = serializers.CharField(max_length=MAX_ARTICLE_CHARACTERS, trim_whitespace=False)
    utterances = serializers.ListField(
        child=serializers.CharField(max_length=MAX_TEXT_LENGTH, allow_blank=True), max_length=_MAX_UTTERANCES
    )


class Grounding(ProjectViewSet):
    permission = "is_member"

    @extend_schema(request=GroundingCheckSerializer, responses=GroundedUtterancesSerializer)
    def create(self, request: Request, project_id: int) -> Response:
        """Finds the citations, support score and conflicts of each of a dialogue's `utterances`. Nothing is stored."""
        data = self.get_validated_data(GroundingCheckSerializer)
        results = ground_utterances(data["article_text"], data["utterances"])
        return Response(GroundedUtterancesSerializer({"utterances": results}).data)
