from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("annotation", "0001_initial")]

    operations = [
        migrations.RemoveIndex(model_name="credit", name="credit_sums"),
        migrations.RenameField(model_name="credit", old_name="amount", new_name="quantity"),
    ]
