from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("modeling", "0004_run_tally_columns")]

    operations = [
        migrations.AddField(
            model_name="run", name="archived", field=models.BooleanField(db_default=False, default=False)
        )
    ]
