from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.api import ReadableViewSet, build_id_field
from modeling.api.runs import NewTableSerializer
from modeling.engine import settings
from modeling.experiments.planning import create_experiment
from modeling.experiments.results import compute_experiment_results
from modeling.models import Experiment
from modeling.runs.starting import get_train_releases


class ExperimentSerializer(serializers.ModelSerializer):
    class Meta:
        model = Experiment
        fields = ["id", "kind", "job", "release_ids", "settings", "seeds", "metric", "arms", "created_at"]


class NewExperimentSerializer(NewTableSerializer):
    kind = serializers.ChoiceField(Experiment.Kind.choices)
    others = serializers.ListField(
        child=build_id_field(),
        default=list,
        max_length=9,
        help_text="Ids of releases; for `benefit`, the baseline and any outside one.",
    )
    model = serializers.ChoiceField(settings.MODELS)
    with_doc = serializers.BooleanField(default=False)
    checkpoint = serializers.CharField(required=False, max_length=300)
    tuning = serializers.ChoiceField(settings.TUNINGS, required=False)


class Experiments(ReadableViewSet):
    """Runs of one model that differ in their training data."""

    queryset = Experiment.objects.all()
    serializer_class = ExperimentSerializer

    @extend_schema(request=NewExperimentSerializer, responses={202: ExperimentSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        data = self.get_validated_data(NewExperimentSerializer)
        releases = [get_object_or_404(self.access.project.releases, pk=data.pop("release"))]
        releases += [get_object_or_404(get_train_releases(self.access.user), pk=pk) for pk in data.pop("others")]
        options = {name: data.pop(name) for name in ("kind", "seeds", "bertscore")}
        experiment = create_experiment(
            access=self.access, releases=releases, settings=settings.Settings(**data), **options
        )
        return Response(ExperimentSerializer(experiment).data, status=202)

    @extend_schema(responses={200: dict, 202: ExperimentSerializer})
    @action(detail=True)
    def results(self, request: Request, project_id: int, pk: int) -> Response:
        """The `arms` with their scores, and the `comparisons`. It answers 202 until every run has finished."""
        results = compute_experiment_results(self.get_object())
        return Response(results) if results else Response(ExperimentSerializer(self.get_object()).data, status=202)
