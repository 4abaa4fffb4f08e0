from dataclasses import fields
from typing import Any

from django.db import models
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from corpus.models import Release
from duologue.accounts.access import get_administered_projects
from duologue.accounts.models import Project, User
from duologue.jobs.models import Job
from modeling.engine.metrics import COLUMN_NAMES, Tallies, load_tallies
from modeling.engine.settings import CONTROLS, SERVED, UPLOADED, Connection, Settings

MODEL_LABELS = {
    "random": gettext_lazy("Random reply"),
    "constant": gettext_lazy("Control: a fixed reply"),
    "echo": gettext_lazy("Control: repeats the last utterance"),
    "bm25": "BM25",
    "bm25-bert": "BM25 + BERT",
    "gru": "GRU",
    "lstm": "LSTM",
    "transformer": "Transformer",
    "copy": gettext_lazy("Copying network"),
    "pretrained": gettext_lazy("Pretrained language model"),
    SERVED: gettext_lazy("Served model"),
}
TUNING_LABELS = {
    "none": gettext_lazy("as it is"),
    "lora": gettext_lazy("tuned with LoRA"),
    "full": gettext_lazy("tuned in full"),
}


class RunQuerySet(models.QuerySet["Run"]):
    def for_lists(self) -> RunQuerySet:
        large_fields = (
            "log",
            "curve",
            "tallies",
            "control_tallies",
            "release__revision_ids",
            "release__report",
            "release__manifest",
        )
        return self.select_related("job", "release").defer(*large_fields)

    def finished(self) -> RunQuerySet:
        return self.exclude(key="")

    def listed(self) -> RunQuerySet:
        return self.filter(archived=False)

    def readable_by(self, user: User) -> RunQuerySet:
        """The finished runs whose replies `user` may read: not those of a model that they rate in an open study."""
        rated_ids = user.studies.filter(closed_at=None, sources__run__isnull=False).values("sources__run")
        same_model = {name: models.OuterRef(name) for name in ("release", "model", "with_doc", "checkpoint", "system")}
        return (
            self.finished()
            .trained_on_data_of(user)
            .exclude(models.Exists(Run.objects.filter(pk__in=rated_ids, **same_model)))
        )

    def trained_on_data_of(self, user: User) -> RunQuerySet:
        """A model can repeat its training data, so `user` must be an admin of every project that gave any."""
        sources = list(self.filter(train_on__isnull=False).values_list("pk", "train_on"))
        releases = Release.objects.filter(project__in=get_administered_projects(user))
        release_ids = set(releases.values_list("pk", flat=True)) if sources else set()
        return self.exclude(
            pk__in=[run_id for run_id, train_on in sources if not release_ids.issuperset(train_on or ())]
        )


class Run(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="runs")
    release = models.ForeignKey(Release, models.PROTECT, related_name="runs")
    job = models.OneToOneField(Job, models.PROTECT, related_name="run")

    model = models.CharField(max_length=20)
    with_doc = models.BooleanField()
    preset = models.CharField(max_length=10, blank=True)
    seed = models.PositiveIntegerField()
    beam = models.PositiveSmallIntegerField(null=True)
    checkpoint = models.CharField(max_length=300, blank=True)
    tuning = models.CharField(max_length=10, blank=True)
    system = models.CharField(max_length=80, blank=True)
    endpoint = models.CharField(max_length=300, blank=True, db_default="", default="")
    max_tokens = models.PositiveIntegerField(null=True)
    train_percent = models.PositiveSmallIntegerField(db_default=100, default=100)
    train_tokens = models.PositiveBigIntegerField(null=True)
    train_on = models.JSONField(null=True)  # ascending ids of releases, of any project; null for `release` alone
    train_label = models.TextField(blank=True, db_default="", default="")  # their names
    connection = models.JSONField(null=True)  # the fields of a served model's `Connection`
    bertscore = models.BooleanField()
    archived = models.BooleanField(db_default=False, default=False)  # it is then in no leaderboard or list of choices

    # Set until the run finishes.
    curve = models.JSONField(default=dict)  # {train, dev}: lists of [step, loss]
    log = models.TextField(blank=True)
    seconds_left = models.PositiveIntegerField(null=True)  # in the current stage
    resume_key = models.CharField(max_length=100, blank=True)  # storage key of the latest checkpoint
    upload_key = models.CharField(max_length=100, blank=True)  # storage key of uploaded replies, in test pair order

    # Set when the run finishes.
    key = models.CharField(max_length=100, blank=True)  # storage key of the run directory
    replies_key = models.CharField(max_length=100, blank=True)  # storage key of the replies file, which pages read
    record = models.JSONField(null=True)  # the contents of run.json
    tallies = models.BinaryField(null=True)  # one row for each test article, as little-endian doubles
    control_tallies = models.BinaryField(null=True)  # each control's; null in a run that needs rescoring
    tally_columns = models.JSONField(null=True)  # the column names of `tallies`

    objects = RunQuerySet.as_manager()

    @property
    def settings_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Settings)}

    @property
    def is_uploaded(self) -> bool:
        return self.model == UPLOADED

    @property
    def label(self) -> str:
        if self.is_uploaded:
            return _("%(system)s (unverified)") % {"system": self.system}
        data = [
            self.train_label and _("trained on %(releases)s") % {"releases": self.train_label},
            self.train_percent < 100 and f"{self.train_percent}%",
            self.train_tokens and _("%(count)s tokens") % {"count": f"{self.train_tokens:,}"},
        ]
        return ", ".join(map(str, filter(None, [self.model_label, *data])))

    @property
    def model_label(self) -> str:
        kind = TUNING_LABELS.get(self.tuning) or MODEL_LABELS[self.model]
        name = f"{self.checkpoint} ({kind})" if self.checkpoint else str(kind)
        return _("%(model)s with doc") % {"model": name} if self.with_doc else name

    def get_connection(self) -> Connection:
        return Connection(**self.connection or {})

    @property
    def description(self) -> str:
        beam = _("beam %(beam)s") % {"beam": self.beam} if self.beam else ""
        seed = _("seed %(seed)s") % {"seed": self.seed} if Settings(**self.settings_dict).uses_seed else ""
        return " · ".join(filter(None, [self.label, self.preset, beam, seed]))

    @property
    def title(self) -> str:
        return f"#{self.pk} {self.description}"

    def get_tallies(self) -> Tallies:
        content = bytes(self.tallies or b"") + bytes(self.control_tallies or b"")
        return load_tallies(content, self.tally_columns or []).reshape(1 + len(CONTROLS), -1, len(COLUMN_NAMES))

    def set_tallies(self, tallies: Tallies) -> None:
        """`tallies` is [systems, articles, columns]: the run, and then each control."""
        self.tallies = tallies[0].astype("<f8").tobytes()
        self.control_tallies = tallies[1:].astype("<f8").tobytes() or None
        self.tally_columns = COLUMN_NAMES

    @property
    def filename(self) -> str:
        return f"run-{self.pk}-{self.model}.zip"
