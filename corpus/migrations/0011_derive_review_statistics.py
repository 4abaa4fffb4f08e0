from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef


def fill_author_ranges(apps: Any, schema_editor: Any) -> None:
    revisions = apps.get_model("corpus", "Revision").objects
    for entry in apps.get_model("accounts", "AuditEntry").objects.filter(action="reassigned").order_by("id"):
        dialogue_id = int(entry.subject.removeprefix("#"))
        number = revisions.filter(dialogue=dialogue_id, created_at__lte=entry.created_at).count()
        authorships = apps.get_model("corpus", "Authorship").objects.filter(dialogue=dialogue_id)
        usernames = entry.details["annotator"]
        authorships.filter(user__username=usernames["from"], speaker="").update(last_revision=number)
        authorships.filter(user__username=usernames["to"]).update(first_revision=number + 1)


def derive_statistics(apps: Any, schema_editor: Any) -> None:
    verdicts = apps.get_model("corpus", "Verdict").objects
    later_round = verdicts.filter(revision=OuterRef("revision"), review_round__gt=OuterRef("review_round"))
    verdicts.filter(Exists(later_round), in_force=True).update(in_force=False)
    in_force = verdicts.filter(in_force=True)
    collected = apps.get_model("corpus", "Dialogue").objects.exclude(origin="corpus")
    first_verdicts = in_force.filter(revision__dialogue=OuterRef("pk"), revision__number=1)
    collected.exclude(first_pass=None).update(first_pass=None)
    collected.filter(Exists(first_verdicts)).update(first_pass=Exists(first_verdicts.filter(decision="accept")))
    collected.filter(revisions__number=1, revisions__violations__isnull=False).update(first_pass=False)
    returned_numbers = defaultdict(set)
    for dialogue_id, number in in_force.filter(decision="return").values_list("revision__dialogue", "revision__number"):
        returned_numbers[dialogue_id].add(number)
    for authorship in apps.get_model("corpus", "Authorship").objects.filter(returns__gt=0).select_related("dialogue"):
        dialogue = authorship.dialogue
        is_discarded = "discarded" in (dialogue.state, dialogue.state_before_withdrawal)
        last_number = min(authorship.last_revision or dialogue.revision_number, dialogue.revision_number - is_discarded)
        numbers = returned_numbers[dialogue.pk]
        authorship.returns = sum(authorship.first_revision <= number <= last_number for number in numbers)
        authorship.save(update_fields=["returns"])


def record_deliveries(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("jobs", "Job").objects.filter(kind="import_delivery", state="done").order_by("id"):
        upload = apps.get_model("corpus", "Upload").objects.filter(pk=job.parameters["upload_id"]).first()
        apps.get_model("corpus", "Import").objects.create(
            project_id=job.project_id,
            kind="delivery",
            name=", ".join(file["name"] for file in upload.files[:3]) if upload else "",
            team_id=job.parameters["team_id"],
            created_by_id=job.created_by_id,
            created_at=job.created_at,
            job=job,
            counts=job.result["counts"],
        )


class Migration(migrations.Migration):
    dependencies = [("corpus", "0010_imports_and_author_ranges")]

    operations = [
        migrations.RunPython(function, migrations.RunPython.noop)
        for function in (fill_author_ranges, derive_statistics, record_deliveries)
    ]
