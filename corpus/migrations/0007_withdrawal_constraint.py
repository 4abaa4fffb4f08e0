from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("corpus", "0006_dialogue_origin_and_withdrawal"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveField(model_name="dialogue", name="is_credited"),
        migrations.AddConstraint(
            model_name="dialogue",
            constraint=models.CheckConstraint(
                condition=models.Q(("state", "withdrawn"), ("withdrawal", ""), _connector="XOR"),
                name="withdrawn_state_has_a_cause",
            ),
        ),
    ]
