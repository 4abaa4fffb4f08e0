"""Form fields that runs and studies share."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from modeling.engine import settings


class ModelCheckboxField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def clean(self, value: Any) -> Any:
        try:
            return super().clean(value)
        except OverflowError as error:  # an id that is too large for SQLite
            raise forms.ValidationError(self.error_messages["invalid_list"]) from error


class EndpointForm(forms.Form):
    endpoint = forms.CharField(
        label=_("Address of an OpenAI-compatible server"),
        widget=forms.TextInput({"placeholder": "http://localhost:8080/v1"}),
        max_length=300,
        required=False,
    )
    served_model = forms.CharField(label=_("The model's name there"), max_length=300, required=False)
    key_variable = forms.CharField(
        label=_("The worker's variable that holds the key"),
        initial=settings.DEFAULT_KEY_VARIABLE,
        max_length=100,
        required=False,
    )
    concurrency = forms.IntegerField(
        label=_("Requests at once"),
        initial=settings.DEFAULT_CONCURRENCY,
        min_value=1,
        max_value=settings.MAX_CONCURRENCY,
        required=False,
    )
    max_tokens = forms.IntegerField(
        label=_("Most tokens in an answer"),
        initial=settings.DEFAULT_MAX_TOKENS,
        min_value=1,
        max_value=10**6,
        required=False,
    )

    def get_endpoint_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in EndpointForm.base_fields]

    def get_connection(self) -> settings.Connection:
        data = self.cleaned_data
        return settings.Connection(**{name: data[name] for name in ("key_variable", "concurrency") if data[name]})
