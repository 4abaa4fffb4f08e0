"""The tables of a settings document whose keys are the columns of a settings row."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import models

from duologue.accounts.audit import save_settings
from duologue.accounts.models import Project, User
from duologue.typed_values import InvalidValue, check_type, parse_value

_VALUE_TYPES = {"BooleanField": bool, "CharField": str, "FloatField": float, "DecimalField": float}


class ModelSection(NamedTuple):
    """A text column is a list, with an item for each line."""

    name: str
    model: Any
    field_names: Sequence[str]

    def _get_row(self, project: Project) -> Any:
        return self.model.objects.get_or_create(project=project)[0]

    def _dump_row(self, row: models.Model) -> dict[str, Any]:
        values = {}
        for name in self.field_names:
            value = getattr(row, name)
            if self.model._meta.get_field(name).get_internal_type() == "TextField":
                values[name] = value.splitlines()
            elif value is not None:
                values[name] = float(value) if isinstance(value, Decimal) else value
        return values

    def read(self, project: Project) -> dict[str, Any]:
        return self._dump_row(self._get_row(project))

    def get_defaults(self) -> dict[str, Any]:
        return self._dump_row(self.model())

    def _parse_value(self, name: str, value: Any) -> Any:
        key, field_type = f"{self.name}.{name}", self.model._meta.get_field(name).get_internal_type()
        if field_type == "TextField":
            return "\n".join(parse_value(tuple[str, ...], value, key))
        check_type(value, _VALUE_TYPES.get(field_type, int), key)
        if value != value:  # NaN passes every range check
            check_type(None, float, key)
        return Decimal(str(value)) if field_type == "DecimalField" else value

    def write(self, project: Project, values: Mapping[str, Any], actor: User | None) -> None:
        row = self._get_row(project)
        names = [name for name in self.field_names if name in values]
        for name in names:
            try:
                setattr(
                    row, name, self.model._meta.get_field(name).formfield().clean(self._parse_value(name, values[name]))
                )
            except ValidationError as error:
                raise InvalidValue(f"{self.name}.{name}", error.messages[0]) from error
        try:
            row.clean_fields(exclude={field.name for field in row._meta.fields} - set(names))
        except ValidationError as error:
            name, messages = next(iter(error.message_dict.items()))
            raise InvalidValue(f"{self.name}.{name}", messages[0]) from error
        if names:
            save_settings(row, names, actor)
