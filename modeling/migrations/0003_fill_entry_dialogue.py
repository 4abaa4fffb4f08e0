from typing import Any

from django.db import migrations


def fill_dialogues(apps: Any, schema_editor: Any) -> None:
    dialogues = apps.get_model("corpus", "Dialogue").objects
    for entry in apps.get_model("modeling", "Entry").objects.select_related("source__run"):
        if run := entry.source.run:
            matches = dialogues.filter(project=run.project_id, name=entry.origin.rpartition("#")[0])
        else:  # the source's name is that of a project
            matches = dialogues.filter(project__name=entry.source.name, name=entry.origin)
        entry.dialogue_id = matches.values_list("id", flat=True).first()
        entry.save(update_fields=["dialogue"])


class Migration(migrations.Migration):
    dependencies = [("modeling", "0002_entry_dialogue")]

    operations = [migrations.RunPython(fill_dialogues, migrations.RunPython.noop)]
