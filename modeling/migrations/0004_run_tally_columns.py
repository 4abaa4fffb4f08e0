from typing import Any

from django.db import migrations, models

COLUMN_NAMES = [
    "matches_1", "matches_2", "words", "bigrams", "reference_words", "types_1", "types_2",
    "shared_characters", "characters", "pairs", "bert_p", "bert_r", "bert_f",
]  # fmt: skip


def name_columns(apps: Any, schema_editor: Any) -> None:
    apps.get_model("modeling", "Run").objects.exclude(tallies=None).update(tally_columns=COLUMN_NAMES)


class Migration(migrations.Migration):
    dependencies = [("modeling", "0003_fill_entry_dialogue")]

    operations = [
        migrations.AddField(model_name="run", name="tally_columns", field=models.JSONField(null=True)),
        migrations.RunPython(name_columns, migrations.RunPython.noop),
    ]
