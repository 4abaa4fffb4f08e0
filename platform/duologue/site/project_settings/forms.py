"""The forms of the settings pages. A field's name is its dotted key in the settings document."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from typing import Any

from django import forms
from django.conf import settings
from django.utils.translation import gettext_lazy as _

from annotation.models import CrowdSettings
from annotation.templatetags.annotation import VISIBILITY_LABELS
from corpus.protocols import SPEAKERS
from corpus.questions import MAX_QUESTIONS
from duologue.accounts.models import Team
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from duologue.site.project_settings.crowd_section import CROWD_FIELDS
from duologue.site.project_settings.documents import MAX_FILE_BYTES, Document, nest_values, parse_toml, read_toml
from duologue.site.project_settings.protocol_section import ENDPOINT_KEYS
from duologue.typed_values import InvalidValue
from duologue.ui.versioned_forms import VersionedForm

_SCENARIO_LABELS = {
    "required": _("The speakers agree on one"),
    "optional": _("Optional"),
    "assigned": _("Assigned from the list"),
    "none": _("No scenario"),
}
_RULE_LABELS = {
    "turns": _("Enough turns"),
    "perfunctory": _("No short or repeated turns"),
    "repetition": _("No copying"),
    "mention": _("Mention of the article"),
}
_FILLER_LABELS = {
    "person": _("A person"),
    "model": _("A model"),
    "fallback": _("A person, or a model after a long wait"),
}
_KIND_LABELS = {"scale": _("Scale"), "choice": _("Choice"), "text": _("Free text")}


class LinesField(forms.CharField):
    """A list, with an item on each line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 2}), **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return list(filter(None, map(str.strip, super().clean(value).splitlines())))


class TextField(forms.CharField):
    def __init__(self, rows: int = 3, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": rows}), **options)

    def clean(self, value: Any) -> str:
        return str(super().clean(value)).replace("\r\n", "\n")


def build_question_fields() -> dict[str, forms.Field]:
    return {
        "text": forms.CharField(label=_("Question"), required=False),
        "kind": forms.ChoiceField(label=_("Kind"), choices=_KIND_LABELS, initial="scale", required=False),
        "points": forms.IntegerField(label=_("Points of a scale"), initial=5, required=False),
        "choices": LinesField(label=_("Choices, one a line"), initial=[]),
    }


class DocumentForm(VersionedForm, forms.Form):
    """Edits a part of a settings document."""

    def __init__(self, data: Any, document: Document) -> None:
        super().__init__(data)
        self._document = document
        self._row_keys: dict[str, list[str]] = {}  # the key of a list of tables -> the key of each row

    def _get_stored_value(self, key: str) -> Any:
        return reduce(getitem, key.split("."), self._document)

    def add_fields(self, parent: str, fields: dict[str, forms.Field]) -> list[forms.BoundField]:
        for name, field in fields.items():
            self.fields[f"{parent}.{name}"] = field
            self.initial[f"{parent}.{name}"] = self._get_stored_value(parent)[name]
        return [self[f"{parent}.{name}"] for name in fields]

    def add_rows(self, key: str, build_fields: Any) -> list[list[forms.BoundField]]:
        """Adds fields for each table of a list, and for one more. A row without `text` is removed."""
        rows: list[Document] = [*self._get_stored_value(key), {}][:MAX_QUESTIONS]
        self._row_keys[key] = [f"{key}[{index}]" for index in range(len(rows))]
        bound_rows = []
        for row_key, row in zip(self._row_keys[key], rows, strict=True):
            fields = {f"{row_key}.{name}": field for name, field in build_fields().items()}
            self.fields |= fields
            self.initial |= {f"{row_key}.{name}": value for name, value in row.items()}  # type: ignore[operator]
            bound_rows.append([self[name] for name in fields])
        return bound_rows

    def get_document(self) -> Document:
        values = dict(self.cleaned_data)
        for key, row_keys in self._row_keys.items():
            rows = [self._pop_row(values, row_key) for row_key in row_keys]
            values[key] = [row for row in rows if "text" in row]
        return nest_values(values)

    @staticmethod
    def _pop_row(values: dict[str, Any], row_key: str) -> dict[str, Any]:
        names: Sequence[str] = [name for name in values if name.startswith(f"{row_key}.")]
        return {name.removeprefix(f"{row_key}."): value for name in names if (value := values.pop(name))}

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Shows an invalid value's cause beside its field."""
        try:
            yield
        except BadInput as error:
            has_field = isinstance(error, InvalidValue) and error.key in self.fields
            self.add_error(*((error.key, error.cause) if has_field else (None, str(error))))  # type: ignore[attr-defined]


class ProtocolForm(DocumentForm):
    def __init__(self, data: Any, document: Document, *, can_name_endpoint: bool) -> None:
        super().__init__(data, document)
        self.speakers = [self._add_speaker(letter, can_name_endpoint) for letter in SPEAKERS]
        self.dialogue_fields = self.add_fields(
            "rules",
            {
                "max_turns": forms.IntegerField(label=_("Most turns of each speaker (0 for no limit)")),
                "min_grounded_turns": forms.IntegerField(label=_("Turns that must cite the article")),
            },
        )
        goals_help = _("One a line. {title} and {sentence} are filled in from the article.")
        scenario_field, *self.list_fields = self.add_fields(
            "protocol",
            {
                "scenario": forms.ChoiceField(label=_("Scenario"), choices=_SCENARIO_LABELS),
                "scenarios": LinesField(label=_("Scenarios to assign or suggest"), help_text=_("One a line.")),
                "goals": LinesField(label=_("Goals, of which each room gets one"), help_text=goals_help),
            },
        )
        self.dialogue_fields.insert(0, scenario_field)
        self.questions = self.add_rows("questionnaire", self._build_question_fields)

    @staticmethod
    def _build_question_fields() -> dict[str, forms.Field]:
        choices = [("", _("Both")), ("A", "A"), ("B", "B")]
        return build_question_fields() | {
            "speaker": forms.ChoiceField(label=_("Asked of"), choices=choices, required=False)
        }

    def _add_speaker(self, letter: str, can_name_endpoint: bool) -> dict[str, Any]:
        role_fields: dict[str, forms.Field] = {
            "role": forms.CharField(label=_("Role"), required=False),
            "instructions": TextField(label=_("Instructions")),
            "article_visibility": forms.ChoiceField(label=_("Article"), choices=VISIBILITY_LABELS),
            "rules": forms.MultipleChoiceField(
                label=_("Rules"), choices=_RULE_LABELS, required=False, widget=forms.CheckboxSelectMultiple
            ),
            "must_cite": forms.BooleanField(label=_("Cites a sentence, or none, in each turn"), required=False),
            "sees_goal": forms.BooleanField(label=_("Sees the goal"), required=False),
            "team": forms.CharField(label=_("Only for this team"), required=False),
        }
        model_fields: dict[str, forms.Field] = {
            "filled_by": forms.ChoiceField(label=_("Filled by"), choices=_FILLER_LABELS),
            "endpoint": forms.CharField(label=_("Address of an OpenAI-compatible server"), required=False),
            "model": forms.CharField(label=_("The model's name there"), required=False),
            "key_variable": forms.CharField(label=_("The worker's variable that holds the key"), required=False),
            "prompt": TextField(label=_("Prompt")),
            "candidate_count": forms.TypedChoiceField(
                label=_("Replies shown"),
                coerce=int,
                choices=[(1, _("One")), (2, _("Two, of which the person picks one"))],
            ),
            "timeout_seconds": forms.IntegerField(label=_("Seconds to wait for a reply")),
        }
        for name in ENDPOINT_KEYS:
            model_fields[name].disabled = not can_name_endpoint
        return {
            "letter": letter,
            "role_fields": self.add_fields(f"speakers.{letter}", role_fields),
            "model_fields": self.add_fields(f"speakers.{letter}", model_fields),
            "has_model": self._get_stored_value(f"speakers.{letter}.filled_by") != "person",
        }


class CrowdSettingsForm(DocumentForm):
    def __init__(self, data: Any, document: Document) -> None:
        super().__init__(
            data, document | {"consent": dict.fromkeys(dict(settings.LANGUAGES), "") | document["consent"]}
        )
        self.consent_fields = self.add_fields(
            "consent", {language: TextField(6, label=name) for language, name in settings.LANGUAGES}
        )
        fields: dict[str, Any] = forms.fields_for_model(CrowdSettings, CROWD_FIELDS)
        fields["wait_rate"] = forms.FloatField(label=fields["wait_rate"].label, min_value=0)
        self.crowd_fields = self.add_fields("crowd", fields)
        self.quiz = self.add_rows("quiz", self._build_quiz_fields)
        self.final_questions = self.add_rows("final_questionnaire", build_question_fields)

    @staticmethod
    def _build_quiz_fields() -> dict[str, forms.Field]:
        fields = build_question_fields()
        answer_field = forms.CharField(label=_("The right answer"), required=False)
        return {"text": fields["text"], "choices": fields["choices"], "answer": answer_field}


class TeamRatesForm(VersionedForm, forms.Form):
    def __init__(self, data: Any, teams: Sequence[Team], rates: dict[str, float]) -> None:
        super().__init__(data)
        for team in teams:
            self.fields[f"team_{team.pk}"] = forms.FloatField(
                label=team.name, min_value=0, required=False, initial=rates.get(team.name)
            )

    def get_document(self) -> Document:
        rates = {
            str(self.fields[name].label): "" if rate is None else rate for name, rate in self.edited_values.items()
        }
        return {"team_rates": rates}


class SettingsFileForm(forms.Form):
    text = forms.CharField(
        label=_("Paste settings"),
        required=False,
        strip=False,
        max_length=MAX_FILE_BYTES,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false"}),
    )
    file = forms.FileField(label=_("Or choose a TOML file"), required=False)

    def read_document(self) -> Document:
        if file := self.cleaned_data["file"]:
            return read_toml(build_memory_source(file.name, file.read(MAX_FILE_BYTES + 1)))
        return parse_toml(self.cleaned_data["text"].replace("\r\n", "\n"))
