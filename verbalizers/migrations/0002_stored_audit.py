import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("verbalizers", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="StoredAudit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("fingerprint", models.CharField(max_length=64)),
                ("sets", models.JSONField()),
                ("simulation", models.JSONField()),
                (
                    "dataset",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="audit", to="corpus.dataset"
                    ),
                ),
            ],
        ),
    ]
