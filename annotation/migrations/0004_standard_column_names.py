from typing import Any

from django.db import migrations


def rename_audited_field(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("accounts", "AuditEntry").objects
    for entry in entries.filter(subject="RoomSettings", details__has_key="patience_seconds"):
        entry.details["pairing_timeout_seconds"] = entry.details.pop("patience_seconds")
        entry.save(update_fields=["details"])


class Migration(migrations.Migration):
    dependencies = [("annotation", "0003_rates_and_retracted_keys")]

    operations = [
        migrations.RenameField(
            model_name="roomsettings", old_name="patience_seconds", new_name="pairing_timeout_seconds"
        ),
        migrations.RunPython(rename_audited_field, migrations.RunPython.noop),
    ]
