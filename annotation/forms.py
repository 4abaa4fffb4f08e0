import secrets
import time
from functools import partial
from typing import Any

from django import forms
from django.conf import settings as django_settings
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.guidelines import MAX_GUIDELINES_LENGTH
from annotation.models import PaySettings
from annotation.models.settings import RULE_FIELDS, ReviewSettings, RoomSettings
from corpus.articles.reservations import MAX_RESERVED_AT_ONCE
from corpus.forms import PreviewForm
from corpus.models import ArticleSettings, Verdict
from corpus.models.review import RATING_GRADES
from corpus.models.subsets import MAX_NAME_LENGTH
from corpus.protocols import CollectionProtocol
from duologue.accounts.models import Project, Team
from duologue.ui.versioned_forms import VersionedForm

ROOM_FIELDS = [
    "idle_minutes",
    "resume_hours",
    "pair_cap",
    "cooldown_minutes",
    "pairing_timeout_seconds",
    "max_dialogues_per_person",
    "pair_within_team",
]


class RoomSettingsForm(VersionedForm, forms.ModelForm):
    class Meta:
        model = RoomSettings
        fields = [*RULE_FIELDS, *ROOM_FIELDS]

    def rule_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in RULE_FIELDS]

    def room_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ROOM_FIELDS]


class GuidelinesForm(VersionedForm, forms.Form):
    def __init__(self, data: Any, *, texts: dict[str, str]) -> None:
        super().__init__(data, initial=texts)
        for language, name in django_settings.LANGUAGES:
            widget = forms.Textarea({"rows": 12, "lang": language})
            self.fields[language] = forms.CharField(
                label=name, max_length=MAX_GUIDELINES_LENGTH, required=False, widget=widget
            )


class AcknowledgementForm(forms.Form):
    version = forms.IntegerField()


class ReviewSettingsForm(VersionedForm, forms.ModelForm):
    class Meta:
        model = ReviewSettings
        fields = [field.name for field in ReviewSettings._meta.fields if field.name != "project"]
        widgets = {
            name: forms.Textarea({"rows": 4}) for name in ("reasons", "flag_terms", "ratings", "utterance_labels")
        }


class VerdictForm(forms.Form):
    decision = forms.ChoiceField(choices=Verdict.Decision.choices)
    review_round = forms.IntegerField()
    comment = forms.CharField(required=False, max_length=2000)
    opened_at = forms.IntegerField(required=False)  # the server's time, in seconds

    def __init__(self, data: Any, *, settings: ReviewSettings, protocol: CollectionProtocol) -> None:
        super().__init__(data)
        is_used = {
            Verdict.Reason.SCENARIO_NOT_PLAYED.value: protocol.scenario != "none",
            Verdict.Reason.NO_REAL_MENTION.value: protocol.needs_mention,
        }
        self.reason_choices = [choice for choice in settings.get_reason_choices() if is_used.get(choice[0], True)]
        self.fields["reasons"] = forms.MultipleChoiceField(choices=self.reason_choices, required=False)
        self.label_names = settings.get_label_names()
        self._rating_names = settings.get_rating_names()
        for index, name in enumerate(self._rating_names):
            choices = [("", name), *((grade, f"{name} {grade}") for grade in RATING_GRADES)]
            self.fields[f"rating_{index}"] = forms.TypedChoiceField(
                choices=choices, coerce=int, required=False, widget=forms.Select({"aria-label": name})
            )

    def get_rating_fields(self) -> list[forms.BoundField]:
        return [self[f"rating_{index}"] for index in range(len(self._rating_names))]

    def get_utterance_values(self, prefix: str) -> dict[str, str]:
        """The values of the fields named `<prefix>_<index>`, by index."""
        values = {key.removeprefix(f"{prefix}_"): self.data[key] for key in self.data if key.startswith(f"{prefix}_")}
        return {index: value.replace("\0", "").replace("\r\n", "\n") for index, value in values.items()}

    def get_arguments(self) -> dict[str, Any]:
        """For `submit_verdict`."""
        data = self.cleaned_data
        ratings = {name: data[f"rating_{index}"] for index, name in enumerate(self._rating_names)}
        return {
            **{name: data[name] for name in ("decision", "review_round", "comment", "reasons")},
            "notes": self.notes,
            "edits": self.get_utterance_values("edit"),
            "labels": {index: label for index, label in self.get_utterance_values("label").items() if label},
            "ratings": {name: grade for name, grade in ratings.items() if grade},
            "seconds": max(round(time.time()) - data["opened_at"], 0) if data["opened_at"] else None,
        }

    @property
    def notes(self) -> dict[str, str]:
        return {index: note.strip()[:2000] for index, note in self.get_utterance_values("note").items() if note.strip()}


def _build_team_field(project: Project, empty_label: Any) -> forms.ModelChoiceField:
    return forms.ModelChoiceField(project.teams.all(), label=_("Team"), required=False, empty_label=empty_label)


class TeamChoiceForm(forms.Form):
    team = forms.ModelChoiceField(Team.objects.none(), label=_("Team"), required=False)

    def set_team_choices(self, project: Project, empty_label: Any) -> None:
        self.fields["team"] = _build_team_field(project, empty_label)

    @property
    def team_id(self) -> int | None:
        return team.pk if (team := self.cleaned_data.get("team")) else None


class SampleForm(forms.Form):
    sample_size = forms.IntegerField(label=_("Sample size"), min_value=1, max_value=2000)


class BatchForm(SampleForm, TeamChoiceForm):
    seed = forms.IntegerField(
        label=_("Seed"), min_value=0, max_value=2**31 - 1, initial=partial(secrets.randbelow, 10**6)
    )


class BatchVerdictForm(forms.Form):
    decision = forms.ChoiceField(choices=Verdict.Decision.choices[:2])
    comment = forms.CharField(
        label=_("Reason, which the authors will see"),
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 2}),
    )

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("decision") == Verdict.Decision.RETURN and not self.cleaned_data.get("comment"):
            raise forms.ValidationError(_("Give the authors a reason."))
        return self.cleaned_data


class DeliveryPreviewForm(PreviewForm):
    column_labels = {
        "id": _("Dialogue id"),
        "turn": _("Turn number"),
        "speaker": _("Speaker"),
        "utterance": _("Utterance"),
        "scenario": _("Scenario"),
        "article": _("Article"),
        "title": _("Title"),
        "topic": _("Topic"),
        "article_id": _("Article id"),
        "author_id": _("Author id"),
    }

    def add_team_field(self, project: Project) -> None:
        self.fields["team"] = _build_team_field(project, _("No team"))
        self.fields["new_team"] = forms.CharField(label=_("Or a new team"), required=False, max_length=80)


class ReservationForm(forms.Form):
    team = forms.ModelChoiceField(Team.objects.none(), label=_("Team"), empty_label=None)
    count = forms.IntegerField(label=_("Articles"), min_value=1, max_value=MAX_RESERVED_AT_ONCE)
    topic = forms.ChoiceField(label=_("Topic"), required=False)

    def __init__(self, data: Any, *, project: Project) -> None:
        super().__init__(data)
        self.fields["team"].queryset = project.teams.all()  # type: ignore[attr-defined]
        taxonomy = ArticleSettings.get_for_project(project).build_taxonomy()
        topics = [category for category in taxonomy.categories if category not in taxonomy.sensitive]
        self.fields["topic"].choices = [("", _("Any topic")), *taxonomy.get_choices(topics)]  # type: ignore[attr-defined]


class WaiverForm(forms.Form):
    rule = forms.CharField()
    reason = forms.CharField(max_length=2000)


class SelectionForm(forms.Form):
    action = forms.ChoiceField(
        choices=[(name, name) for name in ("tag", "untag", "save", "delete", "reopen", "export")]
    )
    name = forms.CharField(required=False, max_length=MAX_NAME_LENGTH)
    dialogues = forms.Field(required=False, widget=forms.MultipleHiddenInput)

    def clean_dialogues(self) -> list[int]:
        return [
            forms.IntegerField(min_value=1, max_value=2**63 - 1).clean(value)
            for value in self.cleaned_data["dialogues"] or ()
        ]

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("action") not in ("reopen", "export") and not self.cleaned_data.get("name"):
            raise forms.ValidationError(_("Give the tag or subset a name."))
        return self.cleaned_data


class RateForm(VersionedForm, forms.ModelForm):
    prices_earlier_work = forms.BooleanField(
        label=_("Also give this rate to earlier work that has none. That cannot be changed later."),
        required=False,
        initial=True,
    )
    price_until = forms.DateField(
        label=_("Up to this day"),
        required=False,
        initial=timezone.localdate,
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )

    class Meta:
        model = PaySettings
        fields = ["rate", "currency"]


class StatementForm(forms.Form):
    start = forms.DateField(label=_("First day"), widget=forms.DateInput({"type": "date"}))
    end = forms.DateField(label=_("Last day"), widget=forms.DateInput({"type": "date"}))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if "start" in data and "end" in data and data["start"] > data["end"]:
            self.add_error("end", _("The last day is before the first."))
        return data


class CitationForm(forms.Form):
    revision = forms.IntegerField()
    utterance = forms.IntegerField()
    citations = forms.JSONField(required=False)

    def clean_citations(self) -> Any:
        return self.cleaned_data["citations"] or []
