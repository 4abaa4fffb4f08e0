from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from corpus.models import DatasetCard, Verdict
from corpus.releases.cards import SECTION_TITLES
from corpus.releases.licences import get_article_licences
from corpus.releases.metadata import suggest_metadata_keys
from corpus.releases.publishing import REPO_ID_PATTERN
from duologue.accounts.models import Project
from duologue.ui.versioned_forms import VersionedForm

FORMAT_CHOICES = [("naturalconv", "NaturalConv"), ("parquet", "Parquet"), ("chat", _("Chat messages for fine-tuning"))]


class ReleaseForm(forms.Form):
    seed = forms.IntegerField(label=_("Seed"), initial=0, min_value=0, max_value=2**31 - 1)
    held_out_percent = forms.FloatField(
        label=_("Percent for dev, and again for test"), initial=5, min_value=0.1, max_value=33
    )
    licence = forms.CharField(label=_("Licence (optional)"), required=False, max_length=500)
    formats = forms.MultipleChoiceField(
        label=_("Also write it as"), choices=FORMAT_CHOICES, widget=forms.CheckboxSelectMultiple, required=False
    )
    article_text = forms.BooleanField(label=_("Include the articles' texts"), initial=True, required=False)
    resplit = forms.BooleanField(
        label=_("Split all articles again. Scores will not compare with those on earlier releases"), required=False
    )
    subset = forms.ChoiceField(label=_("Subset"), required=False)
    article_licences = forms.MultipleChoiceField(
        label=_("Only the texts with these licences"), widget=forms.CheckboxSelectMultiple, required=False
    )
    metadata_keys = forms.MultipleChoiceField(
        label=_("Metadata to publish"),
        help_text=_("Leave out any that identifies a person, such as a worker id."),
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    require_reviewed = forms.BooleanField(
        label=_("Put only dialogues that a reviewer read in dev and test"), required=False
    )

    def __init__(self, data: Any, *, project: Project, **options: Any) -> None:
        super().__init__(data, **options)
        values_by_field = {
            "subset": list(project.subsets.values_list("name", flat=True)),
            "article_licences": get_article_licences(project),
            "metadata_keys": suggest_metadata_keys(project),
        }
        self._optional_names = [name for name, values in values_by_field.items() if values]
        for name, values in values_by_field.items():
            field: Any = self.fields[name]
            field.choices = [("", _("All accepted dialogues"))] * (name == "subset") + [
                (value, value) for value in values
            ]
        if project.verdicts.filter(basis=Verdict.Basis.BATCH).exists() or project.imported_corpora.exists():
            self._optional_names.append("require_reviewed")

    def get_optional_fields(self) -> list[forms.BoundField]:
        """Those that the project has a use for, and any that a stale page filled in."""
        names = ("subset", "article_licences", "metadata_keys", "require_reviewed")
        return [self[name] for name in names if name in self._optional_names or self[name].errors]


def read_release_choices(manifest: dict[str, Any]) -> dict[str, Any]:
    """The form's values that a release was made with, so that the next one loses no licence or restriction."""
    names = ("licence", "formats", "article_text", "metadata_keys", "require_reviewed")
    choices = {name: manifest[name] for name in names if name in manifest}
    licences = manifest.get("article_licences", [])
    if not all(row["text_included"] for row in licences):
        choices["article_licences"] = [row["licence"] for row in licences if row["text_included"]]
    percents = [group["held_out_percent"] for group in manifest.get("splitting", []) if group["held_out_percent"]]
    return choices | ({"held_out_percent": percents[-1]} if percents else {})


class CardForm(VersionedForm, forms.ModelForm):
    class Meta:
        model = DatasetCard
        fields = list(SECTION_TITLES)
        widgets = dict.fromkeys(SECTION_TITLES, forms.Textarea({"rows": 3}))


class PublishForm(forms.Form):
    repo_id = forms.RegexField(
        REPO_ID_PATTERN,
        label=_("Repository"),
        help_text=_("Such as my-lab/news-dialogues."),
        error_messages={"invalid": _("Use owner/name, with letters, digits, “-”, “_” and “.”.")},
    )
    config = forms.CharField(label=_("Config"), max_length=80, help_text=_("It replaces a config of the same name."))
    public = forms.BooleanField(label=_("Anyone may download it"), required=False)
