from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.access import require_access
from duologue.accounts.api import ReadableViewSet, build_id_field
from duologue.files.csv_export import build_csv_response
from duologue.jobs.api import JobSerializer, build_accepted_response
from modeling.api.runs import EndpointSerializer
from modeling.engine.settings import Connection
from modeling.models import Study
from modeling.studies import rating
from modeling.studies.drafts import ATTENTION_CHECKS, ITEMS_PER_SOURCE, RATERS_PER_ITEM
from modeling.studies.forms import StudyForm
from modeling.studies.model_raters import add_model_rater
from modeling.studies.pairwise_statistics import compute_sample_size
from modeling.studies.results import compute_study_results, iter_rating_rows


class StudySerializer(serializers.ModelSerializer):
    class Meta:
        model = Study
        fields = ["id", "kind", "seed", "raters_per_item", "raters", "questions", "created_at", "closed_at"]


class NewStudySerializer(serializers.Serializer):
    kind = serializers.ChoiceField(Study.Kind.choices)
    sources = serializers.ListField(
        child=build_id_field(), help_text="Ids of runs, or for a study of dialogues of projects."
    )
    raters = serializers.ListField(child=build_id_field(), help_text="Ids of people.")
    items_per_source = serializers.IntegerField(default=ITEMS_PER_SOURCE)
    raters_per_item = serializers.IntegerField(default=RATERS_PER_ITEM)
    seed = serializers.IntegerField(default=0)
    questions = serializers.ListField(child=serializers.CharField(), default=list, help_text="For a pairwise study.")
    attention_checks = serializers.IntegerField(default=ATTENTION_CHECKS)


class ModelRaterSerializer(EndpointSerializer):
    endpoint = serializers.CharField(max_length=300)
    name = serializers.CharField(max_length=300, help_text="The model's name on the server.")


class SampleSizeSerializer(serializers.Serializer):
    win_rate = serializers.FloatField(min_value=50.1, max_value=99, default=60, help_text="The true one, in percent.")
    comparison_count = serializers.IntegerField(
        min_value=1, max_value=10_000, default=1, help_text="Pairs of sources times questions."
    )


class Studies(ReadableViewSet):
    """Blind rating studies. People rate on the pages; results exist once a study is closed."""

    queryset = Study.objects.prefetch_related("raters")
    serializer_class = StudySerializer

    @extend_schema(request=NewStudySerializer, responses={201: StudySerializer})
    def create(self, request: Request, project_id: int) -> Response:
        data = self.get_validated_data(NewStudySerializer)
        form = StudyForm(data | {"questions": "\n".join(data["questions"])}, access=self.access, kind=data["kind"])
        if not form.is_valid():
            raise exceptions.ValidationError(dict(form.errors))
        return Response(StudySerializer(form.save()).data, status=201)

    @extend_schema(parameters=[SampleSizeSerializer], responses=dict[str, int])
    @action(detail=False, url_path="sample-size")
    def sample_size(self, request: Request, project_id: int) -> Response:
        """The `items_per_source` with which a pairwise study finds `win_rate` four times in five."""
        query = SampleSizeSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        data = query.validated_data
        return Response({"items_per_source": compute_sample_size(data["win_rate"] / 100, data["comparison_count"])})

    @extend_schema(request=ModelRaterSerializer, responses={202: JobSerializer})
    @action(detail=True, methods=["post"], url_path="model-raters")
    def model_raters(self, request: Request, project_id: int, pk: int) -> Response:
        """For site admins. A served model rates a pairwise study, with two requests for each item."""
        require_access("can_use_outside_services", project_id, self.access.user)
        data = self.get_validated_data(ModelRaterSerializer)
        connection = Connection(data.pop("key_variable"), data.pop("concurrency"))
        return build_accepted_response(
            add_model_rater(access=self.access, study=self.get_object(), connection=connection, **data).job
        )

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def close(self, request: Request, project_id: int, pk: int) -> Response:
        """Ends the rating early."""
        study = self.get_object()
        rating.close_study(study)
        return Response(StudySerializer(study).data)

    @extend_schema(responses=dict)
    @action(detail=True)
    def results(self, request: Request, project_id: int, pk: int) -> Response:
        """Each source's `mean` with its interval from `low` to `high`, and the raters' agreement `alpha`.

        A pairwise study has `questions`, each with `pairs` and `bradley_terry`, and `model_raters`.
        """
        return Response(compute_study_results(self.get_object()))

    @extend_schema(responses={(200, "text/csv"): bytes})
    @action(detail=True)
    def ratings(self, request: Request, project_id: int, pk: int) -> HttpResponse:
        """Every rating, with its source and rater."""
        return build_csv_response(iter_rating_rows(self.get_object()), "ratings.csv")
