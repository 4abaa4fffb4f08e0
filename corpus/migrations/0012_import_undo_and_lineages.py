import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_audit_actions"),
        ("corpus", "0011_derive_review_statistics"),
        ("jobs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(model_name="article", name="text_digest", field=models.BigIntegerField(null=True)),
        migrations.AddField(
            model_name="dialogue",
            name="official_split",
            field=models.CharField(blank=True, db_default="", max_length=5),
        ),
        migrations.AddField(model_name="import", name="created_articles", field=models.BinaryField(default=b"")),
        migrations.AddField(model_name="import", name="created_dialogues", field=models.BinaryField(default=b"")),
        migrations.AddField(model_name="import", name="repeated_articles", field=models.BinaryField(default=b"")),
        migrations.AddField(model_name="import", name="repeated_dialogues", field=models.BinaryField(default=b"")),
        migrations.AddField(model_name="import", name="undone_at", field=models.DateTimeField(null=True)),
        migrations.AddField(
            model_name="release", name="lineage", field=models.PositiveIntegerField(db_default=1, default=1)
        ),
        migrations.AddField(model_name="splitassignment", name="held_out_percent", field=models.FloatField(null=True)),
        migrations.AddField(model_name="splitassignment", name="seed", field=models.PositiveIntegerField(null=True)),
        migrations.AddField(
            model_name="upload",
            name="created_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AlterField(
            model_name="import",
            name="job",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="import_record", to="jobs.job"
            ),
        ),
        migrations.AlterField(
            model_name="import",
            name="kind",
            field=models.CharField(
                choices=[("articles", "Articles"), ("corpus", "A finished corpus"), ("delivery", "Delivery")],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                condition=models.Q(("text_digest__isnull", False)), fields=["text_digest"], name="article_texts"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                condition=models.Q(("official_split", ""), _negated=True),
                fields=["project", "corpus", "official_split"],
                name="dialogue_official_splits",
            ),
        ),
    ]
