from typing import Any

from django.db import migrations, models


def fill_origins(apps: Any, schema_editor: Any) -> None:
    dialogues = apps.get_model("corpus", "Dialogue").objects
    dialogues.filter(digest__isnull=False, corpus=None).update(origin="delivery")
    imported = dialogues.exclude(corpus=None)
    imported.update(origin="corpus", accepted_on=None, first_pass=None)
    imported.filter(state="returned").update(state="pending", review_round=models.F("review_round") + 1)


def fill_withdrawals(apps: Any, schema_editor: Any) -> None:
    withdrawn = apps.get_model("corpus", "Dialogue").objects.filter(state="withdrawn")
    for dialogue in withdrawn:
        revision = dialogue.revisions.get(number=dialogue.revision_number)
        verdict = revision.verdicts.filter(in_force=True).last()
        if verdict:
            state = {"accept": "accepted", "return": "returned", "discard": "discarded"}[verdict.decision]
        elif dialogue.origin == "corpus":
            state = "accepted"
        else:
            state = "returned" if revision.violations else "pending"
        has_removed_author = dialogue.authorships.filter(user__is_active=False).exists()
        withdrawn.filter(pk=dialogue.pk).update(
            withdrawal="author" if has_removed_author else "article",
            state_before_withdrawal=state,
            accepted_on=verdict.created_at.date() if dialogue.is_credited and verdict else None,
        )
    articles = apps.get_model("corpus", "Article").objects
    articles.filter(status="imported", id__in=withdrawn.values("article")).update(reason="withdrawn")


class Migration(migrations.Migration):
    dependencies = [("corpus", "0005_segment_fold_signature")]

    operations = [
        migrations.AddField(
            model_name="dialogue",
            name="origin",
            field=models.CharField(
                choices=[("room", "Room"), ("delivery", "Delivery"), ("corpus", "Corpus")],
                default="room",
                max_length=10,
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="dialogue",
            name="withdrawal",
            field=models.CharField(
                blank=True, choices=[("article", "Article"), ("author", "Author")], db_default="", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="dialogue",
            name="state_before_withdrawal",
            field=models.CharField(blank=True, db_default="", max_length=10),
        ),
        migrations.RunPython(fill_origins, migrations.RunPython.noop),
        migrations.RunPython(fill_withdrawals, migrations.RunPython.noop),
    ]
