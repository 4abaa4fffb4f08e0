from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("corpus", "0001_initial")]

    operations = [
        migrations.RemoveIndex(model_name="dialogue", name="dialogue_states"),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                fields=["project", "state", "id", "team", "partner_team", "revision_number", "topic", "created_at"],
                name="dialogue_states",
            ),
        ),
    ]
