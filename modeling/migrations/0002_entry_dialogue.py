import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("corpus", "0007_withdrawal_constraint"), ("modeling", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="entry",
            name="dialogue",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="corpus.dialogue"
            ),
        )
    ]
