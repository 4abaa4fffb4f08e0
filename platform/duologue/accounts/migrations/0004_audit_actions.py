from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_fill_link_issuers")]

    operations = [
        migrations.AlterField(
            model_name="auditentry",
            name="action",
            field=models.CharField(
                choices=[
                    ("verdict", "Verdict"),
                    ("reopened", "Verdict reopened"),
                    ("withdrawn", "Article withdrawn"),
                    ("cleared", "Personal data cleared"),
                    ("masked", "Text masked"),
                    ("undone", "Import undone"),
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
        )
    ]
