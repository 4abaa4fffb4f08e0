from typing import Any

from django import forms
from django.contrib.auth.forms import BaseUserCreationForm
from django.utils.translation import gettext_lazy as _

from duologue.accounts.members import clean_username
from duologue.accounts.models import ApiToken, Project, Role, User
from duologue.accounts.projects import get_template_choices
from duologue.accounts.roster_files import build_pasted_source
from duologue.errors import BadInput
from duologue.files.sources import Source, apply_encoding, build_memory_source
from duologue.ui.fields import build_encoding_field
from duologue.ui.versioned_forms import VersionedForm

MAX_ROSTER_BYTES = 5_000_000


class FirstAdminForm(BaseUserCreationForm):
    class Meta:
        model = User
        fields = ["username"]

    def clean_username(self) -> str:
        try:
            return clean_username(self.cleaned_data["username"])
        except BadInput as error:
            raise forms.ValidationError(str(error)) from error


class ProjectForm(forms.ModelForm):
    template = forms.ChoiceField(label=_("Protocol"), choices=get_template_choices, required=False)

    class Meta:
        model = Project
        fields = ["name", "language"]


class TokenForm(forms.ModelForm):
    class Meta:
        model = ApiToken
        fields = ["name"]

    def clean_name(self) -> str:
        """Reject a duplicate name, so that reloading the page that shows a token does not create another."""
        name = self.cleaned_data["name"]
        if self.instance.user.tokens.filter(name=name).exists():
            raise forms.ValidationError(_("You already have a token with this name."))
        return name


class RolesForm(forms.Form):
    roles = forms.MultipleChoiceField(choices=Role.choices, required=False)
    team = forms.CharField(max_length=80, required=False)


class RenameForm(VersionedForm, forms.Form):
    username = forms.CharField(label=_("Username"), max_length=40)
    name = forms.CharField(label=_("Name (optional)"), max_length=80, required=False)


class PersonForm(forms.Form):
    username = forms.CharField(label=_("Username"), max_length=40)
    name = forms.CharField(label=_("Name (optional)"), max_length=80, required=False)
    role = forms.ChoiceField(label=_("Role"), choices=Role.choices)
    team = forms.CharField(
        label=_("Team (optional)"), max_length=80, required=False, widget=forms.TextInput({"list": "teams"})
    )

    def __init__(self, data: Any, *, for_admin: bool) -> None:
        super().__init__(data)
        if not for_admin:
            del self.fields["role"], self.fields["team"]


class RosterForm(forms.Form):
    pasted = forms.CharField(
        label=_("Paste rows"),
        help_text=_("One person a row: username, name, role, team. Only the username is needed."),
        required=False,
        widget=forms.Textarea({"rows": 3}),
    )
    file = forms.FileField(label=_("Or choose a CSV or Excel file"), required=False)
    encoding = build_encoding_field()

    def clean(self) -> dict[str, Any]:
        file = self.cleaned_data.get("file")
        if bool(file) == bool(self.cleaned_data.get("pasted")):
            raise forms.ValidationError(_("Either paste rows or choose a file."))
        if file and file.size > MAX_ROSTER_BYTES:
            raise forms.ValidationError(_("A table of people has at most 5 MB."))
        return self.cleaned_data

    def get_source(self) -> Source:
        if file := self.cleaned_data["file"]:
            return apply_encoding([build_memory_source(file.name, file.read())], self.cleaned_data["encoding"])[0]
        return build_pasted_source(self.cleaned_data["pasted"])
