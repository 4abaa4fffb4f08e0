from typing import Any

from django.db import migrations, models


def name_flagged_utterances_by_key(apps: Any, schema_editor: Any) -> None:
    """In a revision without stored keys, an utterance's key is its index."""
    for flag in apps.get_model("corpus", "Flag").objects.filter(kind__in=["personal_data", "mention_claimed"]):
        if "utterance" in flag.details:
            index = flag.details.pop("utterance")
            flag.details["key"] = None if index is None else str(index)
            flag.save(update_fields=["details"])


class Migration(migrations.Migration):
    dependencies = [("corpus", "0008_standard_column_names")]

    operations = [
        migrations.AddField(model_name="revision", name="utterance_keys", field=models.JSONField(null=True)),
        migrations.RunPython(name_flagged_utterances_by_key, migrations.RunPython.noop),
    ]
