from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial"), ("corpus", "0007_withdrawal_constraint")]

    operations = [
        migrations.RemoveIndex(model_name="article", name="article_places"),
        migrations.RemoveIndex(model_name="article", name="article_in_use"),
        migrations.RenameField(model_name="article", old_name="places_taken", new_name="used_slot_count"),
        migrations.RenameField(model_name="segment", old_name="shelf", new_name="collection"),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                fields=["project", "status", "topic", "used_slot_count", "id", "reason", "edition"],
                name="article_slots",
            ),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                condition=models.Q(("used_slot_count__gt", 0)),
                fields=["project", "topic", "used_slot_count"],
                name="article_in_use",
            ),
        ),
    ]
