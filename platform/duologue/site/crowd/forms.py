from copy import copy
from typing import Any

from django import forms
from django.utils.timezone import localtime
from django.utils.translation import gettext_lazy as _

from annotation.crowd.links import DEFAULT_DAYS, MAX_DAYS
from annotation.models import JoinLink, Outcome
from duologue.ui.versioned_forms import VersionedForm


class NewLinkForm(forms.ModelForm):
    team = forms.CharField(label=_("Team"), max_length=80, widget=forms.TextInput({"list": "teams"}))
    days = forms.IntegerField(label=_("Days until it expires"), min_value=1, max_value=MAX_DAYS, initial=DEFAULT_DAYS)

    field_order = ["team", "platform", "capacity", "days", "base_reward", "needs_approval"]

    class Meta:
        model = JoinLink
        fields = ["platform", "capacity", "base_reward", "needs_approval"]


class LinkForm(VersionedForm, forms.ModelForm):
    class Meta:
        model = JoinLink
        fields = ["capacity", "expires_at", "base_reward", "completion_url", "needs_approval"]
        widgets = {"expires_at": forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")}

    def __init__(self, data: Any, *, link: JoinLink) -> None:
        super().__init__(data, instance=copy(link))
        self.initial = {**self.initial, "expires_at": localtime(link.expires_at).replace(microsecond=0)}
        for outcome, label in Outcome.choices:
            self.fields[outcome] = forms.CharField(label=label, max_length=64, initial=link.codes[outcome])

    def get_link_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.Meta.fields]

    def get_code_fields(self) -> list[forms.BoundField]:
        return [self[outcome] for outcome in Outcome.values]

    def get_changes(self) -> dict[str, Any]:
        changes = dict(self.edited_values)
        codes = {outcome: changes.pop(outcome) for outcome in Outcome.values if outcome in changes}
        return changes | {"codes": codes}
