from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("corpus", "0002_dialogue_filters_from_the_index")]

    operations = [
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                condition=models.Q(edition__gt=1), fields=["project", "id", "edition"], name="article_edited"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                condition=models.Q(revision_number__gt=1),
                fields=["project", "id", "revision_number"],
                name="dialogue_reworked",
            ),
        ),
    ]
