import re
from dataclasses import replace
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from corpus.models import Release
from corpus.releases.forms import FORMAT_CHOICES
from corpus.releases.options import MIN_MAX_TOKENS, ChatOptions
from duologue.accounts.access import Access
from duologue.ui.fields import build_encoding_field
from modeling.engine.settings import (
    CAPABILITIES,
    CONTROLS,
    DEFAULT_CHECKPOINT,
    DEFAULT_PRESET,
    MAX_SEED,
    SERVED,
    Settings,
)
from modeling.experiments.planning import create_experiment
from modeling.fields import EndpointForm, ModelCheckboxField
from modeling.models import Experiment, LeaderboardSettings
from modeling.models.runs import MODEL_LABELS, TUNING_LABELS
from modeling.runs.starting import build_paper_table_settings, build_settings_grid, get_train_releases

PRESET_CHOICES = [
    ("tiny", _("tiny: seconds, only a trial")),
    ("small", _("small: minutes on a laptop")),
    ("paper", _("paper: the paper's sizes, for a GPU")),
]


class ReleaseField(forms.ModelChoiceField):
    def label_from_instance(self, release: Any) -> str:
        return _("Release %(number)s") % {"number": release.number}


class AnyReleaseField(forms.ModelChoiceField):
    def label_from_instance(self, release: Any) -> str:
        return release.label


class ReleasesField(ModelCheckboxField):
    def label_from_instance(self, release: Any) -> str:
        return release.label


class ModelSettingsForm(forms.Form):
    release = ReleaseField(Release.objects.none(), label=_("Release"), empty_label=None)
    preset = forms.ChoiceField(label=_("Preset"), choices=PRESET_CHOICES, initial=DEFAULT_PRESET)
    seeds = forms.CharField(label=_("Seeds, such as 0, 1, 2"), initial="0", max_length=200)
    checkpoint = forms.CharField(
        label=_("Pretrained model's name"), initial=DEFAULT_CHECKPOINT, max_length=300, required=False
    )
    tuning = forms.ChoiceField(label=_("How to use it"), choices=list(TUNING_LABELS.items()), required=False)
    bertscore = forms.BooleanField(label=_("Compute BERTScore and contradictions"), required=False, initial=True)

    def __init__(self, data: Any, *, access: Access, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self.access = access
        release_field: Any = self.fields["release"]
        release_field.queryset = access.project.releases.defer("revision_ids").order_by("-number")

    def clean_seeds(self) -> list[int]:
        tokens = re.findall(r"[^\s,;，；、]+", self.cleaned_data["seeds"])
        if not tokens or not all(token.isdecimal() and int(token) <= MAX_SEED for token in tokens):
            raise forms.ValidationError(_("Give whole numbers, with commas between them."))
        return list(map(int, tokens))


class RunForm(ModelSettingsForm, EndpointForm):
    models = forms.MultipleChoiceField(
        label=_("Models"), initial=["bm25"], required=False, widget=forms.CheckboxSelectMultiple
    )
    twins = forms.BooleanField(label=_("Also with the article, where a model can read it"), required=False)
    train_on = ReleasesField(Release.objects.none(), label=_("Train on these releases instead"), required=False)
    train_percent = forms.IntegerField(
        label=_("Percent of the articles to train on"), min_value=1, max_value=100, required=False
    )
    confirmed_count = forms.IntegerField(required=False)

    def __init__(self, data: Any, *, access: Access, initial: dict[str, Any]) -> None:
        super().__init__(data, access=access, initial=initial)
        hidden_models = CONTROLS if access.can_use_outside_services else (*CONTROLS, SERVED)
        fields: Any = self.fields
        fields["models"].choices = [
            (model, label) for model, label in MODEL_LABELS.items() if model not in hidden_models
        ]
        fields["train_on"].queryset = get_train_releases(access.user)

    def clean_models(self) -> list[str]:
        if not self.cleaned_data["models"] and "whole_table" not in self.data:
            raise forms.ValidationError(_("Tick at least one model."))
        return self.cleaned_data["models"]

    def build_settings_list(self) -> list[Settings]:
        data = self.cleaned_data
        if "whole_table" in self.data:
            settings_list = build_paper_table_settings(seeds=data["seeds"], preset=data["preset"])
            return [replace(settings, train_percent=data["train_percent"] or 100) for settings in settings_list]
        options_by_model = {model: {"train_percent": data["train_percent"] or 100} for model in data["models"]}
        options_by_model.get("pretrained", {}).update(checkpoint=data["checkpoint"], tuning=data["tuning"])
        options_by_model.get(SERVED, {}).update(
            endpoint=data["endpoint"], checkpoint=data["served_model"], max_tokens=data["max_tokens"]
        )
        grid = {key: data[key] for key in ("models", "seeds", "twins", "preset")}
        return build_settings_grid(**grid, options_by_model=options_by_model)


class ExperimentForm(ModelSettingsForm):
    model = forms.ChoiceField(
        label=_("Model"),
        choices=[(name, label) for name, label in MODEL_LABELS.items() if CAPABILITIES[name].reads_train],
        initial="bm25",
    )
    with_doc = forms.BooleanField(label=_("With the article"), required=False)

    def __init__(self, data: Any, *, access: Access, kind: str) -> None:
        super().__init__(data, access=access, initial={"seeds": "0, 1, 2", "tuning": "lora"})
        self._kind = kind
        tuning_field: Any = self.fields["tuning"]
        tuning_field.choices = [choice for choice in TUNING_LABELS.items() if choice[0] != "none"]
        releases = get_train_releases(access.user)
        if kind == Experiment.Kind.MATRIX:
            self.fields["others"] = ReleasesField(releases, label=_("Other releases"))
        elif kind == Experiment.Kind.BENEFIT:
            self.fields["baseline"] = AnyReleaseField(releases, label=_("The data that you had before"))
            self.fields["outside"] = AnyReleaseField(
                releases, label=_("Also test on"), empty_label=_("The data that you had before"), required=False
            )

    def save(self) -> Experiment:
        data = self.cleaned_data
        pretrained = (
            {"checkpoint": data["checkpoint"], "tuning": data["tuning"] or "lora"}
            if data["model"] == "pretrained"
            else {}
        )
        return create_experiment(
            access=self.access,
            kind=self._kind,
            releases=[data["release"], *data.get("others", ()), *filter(None, map(data.get, ("baseline", "outside")))],
            settings=Settings(data["model"], data["with_doc"], data["preset"], **pretrained),
            seeds=data["seeds"],
            bertscore=data["bertscore"],
        )


class PrimaryMetricForm(forms.ModelForm):
    class Meta:
        model = LeaderboardSettings
        fields = ["primary_metric"]


class UploadForm(forms.Form):
    system = forms.CharField(label=_("Your system's name"), max_length=80)
    file = forms.FileField(label=_("Its replies"))
    encoding = build_encoding_field()
    bertscore = forms.BooleanField(label=_("Compute BERTScore and contradictions"), required=False, initial=True)


class ChatForm(forms.Form):
    text = forms.CharField(label=_("Your message"), max_length=1000)


class ExportForm(forms.Form):
    format_name = forms.ChoiceField(label=_("Format"), choices=FORMAT_CHOICES, initial="chat")
    assistant_speaker = forms.ChoiceField(
        label=_("The assistant is"),
        choices=[
            ("auto", _("Whoever saw more, or else B")),
            ("b", _("B, who replies first")),
            ("a", _("A, who opens")),
            ("both", _("Each in turn")),
        ],
    )
    max_tokens = forms.IntegerField(
        label=_("Most tokens in an example"),
        help_text=_("A longer dialogue becomes several examples. TRL cuts at 1024 by default."),
        min_value=MIN_MAX_TOKENS,
        max_value=10**7,
        required=False,
    )
    tokenizer = forms.CharField(
        label=_("Tokenizer"), help_text=_("The name of the model that you will train."), max_length=300, required=False
    )
    system_template = forms.CharField(
        label=_("System prompt"),
        help_text=_(
            "It takes {scenario}, {title}, {article} and {topic}. If empty, it is the scenario and the article."
        ),
        widget=forms.Textarea({"rows": 3}),
        max_length=10_000,
        required=False,
    )
    without_article = forms.BooleanField(label=_("Export it without the articles"), required=False)

    def get_chat_options(self) -> ChatOptions:
        data = self.cleaned_data
        template = data["system_template"].replace("\r\n", "\n") or None
        return ChatOptions(data["assistant_speaker"], template, data["max_tokens"], data["tokenizer"])
