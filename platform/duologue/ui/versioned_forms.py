"""Forms that edit stored values without overwriting a change made after they were rendered."""

from functools import cached_property
from typing import Any

import orjson
from django import forms
from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.versions import EditConflict, Version, check_conflicts, compute_version, get_edited_values

VERSION_FIELD = "form_version"


def read_version(data: Any, stored: dict[str, Any]) -> Version:
    """Return the posted version. A request without one is an edit of the `stored` values."""
    if VERSION_FIELD not in data:
        return compute_version(stored)
    try:
        return {name: str(value_hash) for name, value_hash in orjson.loads(data[VERSION_FIELD]).items()}
    except (orjson.JSONDecodeError, AttributeError) as error:
        raise BadInput(_("The server did not understand this. Reload the page.")) from error


class VersionedForm(forms.BaseForm):
    """The initial values are the stored ones. In `cleaned_data`, a field that was not edited has its stored value."""

    edited_values: dict[str, Any]

    @cached_property
    def stored_values(self) -> dict[str, Any]:
        return {name: self.get_initial_for_field(field, name) for name, field in self.fields.items()}

    @cached_property
    def version(self) -> Version:
        return read_version(self.data, self.stored_values)

    def prefill(self, values: dict[str, Any], version: Version) -> None:
        """Display `values` as unsaved edits that were made from `version`."""
        if not self.is_bound:
            self.version |= {name: version[name] for name in values if name in version}
            self.initial = {**self.initial, **values}

    def clean(self) -> dict[str, Any]:
        self.edited_values = get_edited_values(self.version, self.cleaned_data)
        labels = {name: self[name].label for name in self.edited_values}
        try:
            check_conflicts(self.version, self.stored_values, self.edited_values, labels)
        except EditConflict as conflict:
            for name, message in conflict.messages_by_field.items():
                self.add_error(name, f"{message} {_('Save again to replace it.')}")
                self.version |= compute_version({name: self.stored_values[name]})
        return {name: self.edited_values.get(name, self.stored_values[name]) for name in self.cleaned_data}
