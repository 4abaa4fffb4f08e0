import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("annotation", "0002_credit_quantity"),
        ("corpus", "0007_withdrawal_constraint"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PaySettings",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.project",
                    ),
                ),
                (
                    "rate",
                    models.DecimalField(
                        decimal_places=2,
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="Rate for each accepted dialogue",
                    ),
                ),
                (
                    "currency",
                    models.CharField(
                        default="CNY",
                        max_length=3,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z]{3}\\Z", "Give a code of three capital letters, such as CNY or USD."
                            )
                        ],
                        verbose_name="Currency",
                    ),
                ),
            ],
        ),
        migrations.AddField(model_name="credit", name="currency", field=models.CharField(blank=True, max_length=3)),
        migrations.AddField(
            model_name="credit",
            name="kind",
            field=models.CharField(choices=[("dialogue", "Dialogue")], default="dialogue", max_length=20),
        ),
        migrations.AddField(
            model_name="credit", name="rate", field=models.DecimalField(decimal_places=2, max_digits=9, null=True)
        ),
        migrations.AddField(model_name="draft", name="retracted_keys", field=models.JSONField(default=list)),
        migrations.AlterField(
            model_name="credit",
            name="dialogue",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="credits", to="corpus.dialogue"
            ),
        ),
        migrations.AddIndex(
            model_name="credit",
            index=models.Index(
                fields=["project", "team", "user", "rate", "currency", "quantity", "day"], name="credit_totals"
            ),
        ),
    ]
