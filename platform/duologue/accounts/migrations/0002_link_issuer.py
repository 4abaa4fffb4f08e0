import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="signinlink",
            name="issuer",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="action",
            field=models.CharField(
                choices=[
                    ("verdict", "Verdict"),
                    ("reopened", "Verdict reopened"),
                    ("withdrawn", "Article withdrawn"),
                    ("cleared", "Personal data cleared"),
                    ("reassigned", "Work reassigned"),
                    ("batch", "Batch"),
                    ("articles", "Decision on articles"),
                    ("person", "Role change"),
                    ("renamed", "Name change"),
                    ("removed", "Person removed"),
                    ("link", "Sign-in link issued"),
                    ("settings", "Setting change"),
                ],
                max_length=20,
            ),
        ),
    ]
