from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotation", "0006_fill_guidelines_and_abandonment")]

    operations = [
        migrations.AlterField(model_name="guidelines", name="text", field=models.TextField(default="")),  # to reverse
        migrations.RemoveField(model_name="guidelines", name="text"),
    ]
