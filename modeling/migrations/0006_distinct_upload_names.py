from collections import Counter
from typing import Any

from django.db import migrations


def number_repeated_names(apps: Any, schema_editor: Any) -> None:
    counts: Counter[tuple[int, str]] = Counter()
    runs = apps.get_model("modeling", "Run").objects
    for run_id, release_id, system in runs.exclude(system="").order_by("id").values_list("id", "release", "system"):
        counts[release_id, system] += 1
        if counts[release_id, system] > 1:
            runs.filter(pk=run_id).update(system=f"{system[:72]} ({counts[release_id, system]})")


class Migration(migrations.Migration):
    dependencies = [("modeling", "0005_run_archived")]

    operations = [migrations.RunPython(number_repeated_names, migrations.RunPython.noop)]
