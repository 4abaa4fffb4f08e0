from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from corpus.models import Subset
from corpus.subsets import save_subset
from duologue.accounts.api import ReadableViewSet


class SubsetSerializer(serializers.ModelSerializer):
    parameters = serializers.DictField(child=serializers.CharField(), help_text="The parameters of `dialogues/`.")

    class Meta:
        model = Subset
        fields = ["id", "name", "parameters"]
        validators: list[object] = []


class Subsets(mixins.DestroyModelMixin, ReadableViewSet):
    """Saved filters. Review, reports and releases take one by its name."""

    queryset = Subset.objects.all()
    serializer_class = SubsetSerializer

    @extend_schema(responses={201: SubsetSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        """Replaces a subset of the same name."""
        subset = save_subset(project=self.access.project, **self.get_validated_data(SubsetSerializer))
        return Response(SubsetSerializer(subset).data, status=201)
