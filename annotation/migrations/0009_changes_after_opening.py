from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0008_keep_rules_of_frozen_studies"),
    ]

    operations = [
        migrations.AddField(
            model_name="annotator",
            name="exclusion_undone",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="study",
            name="pause_count",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="study",
            name="reopen_count",
            field=models.PositiveIntegerField(default=0),
        ),
    ]
