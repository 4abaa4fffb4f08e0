import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext_lazy as _

from corpus.articles.queries import get_label_counts
from corpus.articles.settings import MAX_QUOTA
from corpus.dialogues.importing import MIX_LABEL
from corpus.models import ArticleSettings
from corpus.topics import KNOWN_TOPICS, MAX_OWN_TOPICS, OwnTopics, Taxonomy, get_topic_display_name, parse_own_topic
from duologue.accounts.audit import save_settings
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.ui.fields import build_encoding_field
from duologue.ui.versioned_forms import VersionedForm
from duologue.versions import Version

FIELD_LABELS = {
    "text": _("Text"),
    "title": _("Title"),
    "label": _("Category"),
    "url": _("Link"),
    "date": _("Date"),
    "id": _("Article id"),
    "licence": _("Licence"),
}
DATE_ORDER_CHOICES = [
    ("", _("As the file's dates show")),
    ("day_first", _("Day first: 31/12/2024")),
    ("month_first", _("Month first: 12/31/2024")),
]
NO_COLUMN = "-"


class _MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class MultipleFileField(forms.FileField):
    widget = _MultipleFileInput

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile]:
        return [forms.FileField.clean(self, file, initial) for file in data or [None]]


class _KeysField(forms.MultipleChoiceField):
    """Its choices depend on the form's other fields, so they are known only after those have been read."""

    def valid_value(self, value: str) -> bool:
        return True


class UploadForm(forms.Form):
    uploads = MultipleFileField(label=_("Files"))


class PreviewForm(forms.Form):
    """The options of an import. A field left on automatic has its column detected separately in each file."""

    column_labels: Mapping[str, Any] = {}

    encoding = build_encoding_field()
    keep_keys = _KeysField(
        label=_("Other keys and columns. Tick those to keep as metadata"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def list_extra_keys(self, keys: Iterable[str]) -> None:
        field: Any = self.fields["keep_keys"]
        field.choices = [(key, key) for key in keys]

    def add_column_fields(self, columns: Sequence[str], detected_columns: Mapping[str, str]) -> None:
        for name, label in self.column_labels.items() if columns else ():
            automatic = _("Automatic: %(column)s") % {"column": detected_columns.get(name, _("none"))}
            choices = [("", automatic), *((f"={column}", column) for column in columns), (NO_COLUMN, _("Leave out"))]
            self.fields[name] = forms.ChoiceField(label=label, choices=choices, required=False)
        self.order_fields(self.column_labels)

    def get_columns(self) -> dict[str, str]:
        data = self.cleaned_data if self.is_valid() else {}
        return {name: data[name][1:] for name in self.column_labels if data.get(name)}

    def get_options(self) -> dict[str, Any]:
        data = self.cleaned_data if self.is_valid() else {}
        options = {name: value for name, value in data.items() if name not in self.column_labels}
        return options | ({"columns": self.get_columns()} if self.column_labels else {})

    @classmethod
    def build_data(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `get_options`."""
        return options | {
            name: f"={column}" if column else NO_COLUMN for name, column in options.get("columns", {}).items()
        }


class ArticlePreviewForm(PreviewForm):
    column_labels = FIELD_LABELS

    date_order = forms.ChoiceField(label=_("Date order"), choices=DATE_ORDER_CHOICES, required=False)
    training_only = forms.BooleanField(label=_("Use these articles only to train the classifier"), required=False)
    topic = forms.ChoiceField(label=_("Topic of all articles"), required=False)

    def list_topics(self, taxonomy: Taxonomy) -> None:
        field: Any = self.fields["topic"]
        field.choices = [("", _("As the files say")), *taxonomy.get_choices([*taxonomy.topics, *taxonomy.sensitive])]


class CorpusPreviewForm(PreviewForm):
    source = forms.CharField(label=_("Source (optional)"), required=False, max_length=500)
    licence = forms.CharField(label=_("Licence (optional)"), required=False, max_length=500)
    mix = forms.BooleanField(label=MIX_LABEL, required=False)


class _OwnTopicsField(forms.Field):
    """OwnTopics, as a line `name | English label | Chinese label` for each."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return "\n".join(f"{name} | {labels['en']} | {labels['zh']}" for name, labels in sorted(value.items()))

    def to_python(self, value: Any) -> OwnTopics:
        own_topics: dict[str, Mapping[str, str]] = {}
        for line in filter(str.strip, (value or "").splitlines()):
            cells = map(str.strip, re.split(r"[|｜\t]", line, maxsplit=2))
            try:
                own_topics |= parse_own_topic(dict(zip(("name", "en", "zh"), cells, strict=False)))
            except BadInput as error:
                raise forms.ValidationError(str(error)) from error
        if len(own_topics) > MAX_OWN_TOPICS:
            raise forms.ValidationError(_("A project has at most %(limit)s own topics.") % {"limit": MAX_OWN_TOPICS})
        return own_topics


class FilterForm(VersionedForm, forms.ModelForm):
    topics = _KeysField(label=_("Topics to collect"), required=False, widget=forms.CheckboxSelectMultiple)
    sensitive = _KeysField(label=_("Sensitive categories"), required=False, widget=forms.CheckboxSelectMultiple)
    own_topics = _OwnTopicsField(
        label=_("Own topics"),
        required=False,
        widget=forms.Textarea({"rows": 3, "placeholder": "returns | Returns and refunds | 退换货"}),
        help_text=_("One a line: name | English label | Chinese label. A new one starts as a topic to collect."),
    )

    class Meta:
        model = ArticleSettings
        fields = [
            "min_length", "max_length", "earliest", "latest", "duplicate_overlap", "guess_confidence",
            "sensitive_confidence", "topics", "sensitive", "own_topics", "block_list",
        ]  # fmt: skip
        widgets = {
            "earliest": forms.DateInput({"type": "date"}, format="%Y-%m-%d"),
            "latest": forms.DateInput({"type": "date"}, format="%Y-%m-%d"),
            "block_list": forms.Textarea({"rows": 3}),
        }

    def __init__(self, data: Any, *, instance: ArticleSettings) -> None:
        super().__init__(data, instance=instance)
        self._list_topics(instance.own_topics)
        taxonomy = instance.build_taxonomy()
        self.labels = get_label_counts(instance)
        for label in self.labels:
            self.fields[f"label_{label['key']}"] = forms.ChoiceField(
                label=f"{label['label']} ({label['count']:,})",
                choices=[("", _("Unknown: guess it")), *taxonomy.get_choices(taxonomy.categories)],
                initial=label["category"],
                required=False,
            )

    def _list_topics(self, own_topics: OwnTopics) -> None:
        names = dict.fromkeys([*KNOWN_TOPICS, *sorted(own_topics)])
        for field_name in ("topics", "sensitive"):
            field: Any = self.fields[field_name]
            field.choices = [(name, get_topic_display_name(name, own_topics)) for name in names]

    def get_number_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.Meta.fields[: self.Meta.fields.index("topics")]]

    def get_label_fields(self) -> list[forms.BoundField]:
        return [self[f"label_{label['key']}"] for label in self.labels]

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data = super().clean()
        for lower_field, upper_field in (("min_length", "max_length"), ("earliest", "latest")):
            lower, upper = data.get(lower_field), data.get(upper_field)
            if lower is not None and upper is not None and lower > upper:
                self.add_error(upper_field, _("This lies below the lower bound."))
        if {"topics", "sensitive", "own_topics"} <= data.keys():
            self._clean_categories(data)
        return data

    def _clean_categories(self, data: dict[str, Any]) -> None:
        """Collects the own topics that were added, and drops the names of those that were deleted."""
        own_topics = data["own_topics"]
        self._list_topics(own_topics)
        defined_names = {*KNOWN_TOPICS, *own_topics}
        earlier_names = {*KNOWN_TOPICS, *self.stored_values["own_topics"], *data["topics"], *data["sensitive"]}
        data["topics"] = [*data["topics"], *(name for name in own_topics if name not in earlier_names)]
        for field_name in ("topics", "sensitive"):
            data[field_name] = [name for name in dict.fromkeys(data[field_name]) if name in defined_names]
            if data[field_name] != self.stored_values[field_name]:
                self.edited_values[field_name] = data[field_name]
        if contradictory := set(data["topics"]) & set(data["sensitive"]):
            name = get_topic_display_name(min(contradictory), own_topics)
            self.add_error("sensitive", _("“%(name)s” cannot be both collected and sensitive.") % {"name": name})
        if not data["topics"]:
            self.add_error("topics", _("Choose at least one topic."))

    def get_changes(self) -> dict[str, Any]:
        """The edited settings as JSON-serializable job parameters."""
        edited = self.edited_values
        changes = {
            name: value.isoformat() if isinstance(value, date) else value
            for name, value in edited.items()
            if name in self.Meta.fields
        }
        new_aliases = {
            name.removeprefix("label_"): category
            for name, category in edited.items()
            if name not in changes and name in self.data
        }
        return changes | ({"aliases": new_aliases} if new_aliases else {})

    def prefill_changes(self, changes: dict[str, Any], version: Version) -> None:
        self._list_topics(changes.get("own_topics", self.instance.own_topics))
        self.prefill(
            changes | {f"label_{key}": category for key, category in changes.get("aliases", {}).items()}, version
        )


class QuotaForm(VersionedForm, forms.ModelForm):
    class Meta:
        model = ArticleSettings
        fields = ["dialogues_per_article"]

    def __init__(self, data: Any, *, instance: ArticleSettings) -> None:
        super().__init__(data, instance=instance)
        for topic, label in instance.build_taxonomy().get_choices(instance.topics):
            self.fields[topic] = forms.IntegerField(
                label=label,
                min_value=0,
                max_value=MAX_QUOTA,
                required=False,
                initial=instance.quotas.get(topic),
                widget=forms.NumberInput({"placeholder": _("No limit"), "aria-label": label}),
            )

    def save_quotas(self, user: User) -> None:
        settings = self.instance
        data = self.cleaned_data
        settings.quotas = {topic: data[topic] for topic in settings.topics if data[topic] is not None}
        save_settings(settings, ["quotas", "dialogues_per_article"], user)


class DecisionForm(forms.Form):
    """One category for the selected articles, or one for each article in a field `article_<id>`."""

    category = forms.CharField(required=False)

    def clean(self) -> dict[str, Any]:
        data: Any = self.data
        submitted = dict.fromkeys(data.getlist("articles"), self.cleaned_data.get("category", ""))
        submitted |= {key.removeprefix("article_"): data[key] for key in data if key.startswith("article_")}
        categories = {
            int(key): value for key, value in submitted.items() if key.isdecimal() and len(key) < 19 and value
        }
        if not categories:
            raise forms.ValidationError(_("Choose at least one article and a category."))
        return {"categories": categories}


class RankingForm(forms.Form):
    by = forms.ChoiceField(choices=[(name, name) for name in ("copied", "alike", "length")])
    low = forms.IntegerField(required=False, min_value=0, max_value=10**6)
    below = forms.IntegerField(required=False, min_value=0, max_value=10**6)
