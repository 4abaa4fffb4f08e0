from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("corpus", "0004_forget_counts_under_old_keys")]

    operations = [
        migrations.AddField(
            model_name="segment",
            name="fold_signature",
            field=models.CharField(default="", max_length=100),
            preserve_default=False,
        ),
        # Both were computed with an unknown Unicode version. Jobs compute them again.
        migrations.RunSQL(
            ["DELETE FROM corpus_posting", "DELETE FROM corpus_segment", "DELETE FROM corpus_articlecounts"],
            migrations.RunSQL.noop,
        ),
    ]
