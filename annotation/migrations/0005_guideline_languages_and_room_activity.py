import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0004_standard_column_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(model_name="guidelines", name="texts", field=models.JSONField(default=dict)),
        migrations.AddField(
            model_name="room",
            name="abandoned_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(model_name="seat", name="typed_at", field=models.DateTimeField(null=True)),
        migrations.AlterField(
            model_name="reviewsettings",
            name="max_returns",
            field=models.PositiveSmallIntegerField(
                default=3,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(100)],
                verbose_name="Returns allowed before a dialogue is discarded",
            ),
        ),
        migrations.AlterField(
            model_name="reviewsettings",
            name="units_a_minute",
            field=models.PositiveSmallIntegerField(
                default=300,
                validators=[
                    django.core.validators.MinValueValidator(10),
                    django.core.validators.MaxValueValidator(5000),
                ],
                verbose_name="Flag typing faster than this many units a minute",
            ),
        ),
        migrations.AlterField(
            model_name="roomsettings",
            name="cooldown_minutes",
            field=models.PositiveSmallIntegerField(
                default=60,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(10080),
                ],
                verbose_name="Minutes before a pair meets again",
            ),
        ),
        migrations.AlterField(
            model_name="roomsettings",
            name="short_turn_units",
            field=models.PositiveSmallIntegerField(
                default=4,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(100)],
                verbose_name="A turn is short under this many units",
            ),
        ),
        migrations.AlterField(
            model_name="roomsettings",
            name="short_turns_counted",
            field=models.PositiveSmallIntegerField(
                default=2,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(200)],
                verbose_name="Short turns that count",
            ),
        ),
    ]
