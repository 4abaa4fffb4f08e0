import re
from typing import Any

from django.db import migrations
from django.db.models import F

_FIXED_TURN_COUNT = re.compile(r"(?<=1\. Say at least )\d+(?= turns each)|(?<=1\. 每人至少说 )\d+(?= 轮)")


def fill_columns(apps: Any, schema_editor: Any) -> None:
    for guidelines in apps.get_model("annotation", "Guidelines").objects.all():
        guidelines.texts = dict.fromkeys(["zh-hans", "en"], _FIXED_TURN_COUNT.sub("{min_turns}", guidelines.text))
        guidelines.save(update_fields=["texts"])
    rooms = apps.get_model("annotation", "Room").objects
    rooms.filter(stopped_how__in=["pause", "leave", "timeout"]).update(abandoned_by=F("stopped_by"))


class Migration(migrations.Migration):
    dependencies = [("annotation", "0005_guideline_languages_and_room_activity")]

    operations = [migrations.RunPython(fill_columns, migrations.RunPython.noop)]
