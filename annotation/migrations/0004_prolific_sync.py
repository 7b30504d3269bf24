import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0003_late_finishers_and_freeze_token"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProlificSync",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("synced", models.DateTimeField(null=True)),
                ("mismatches", models.JSONField(default=list)),
                ("error", models.TextField(blank=True)),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.study"
                    ),
                ),
            ],
        ),
    ]
