import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0005_screen_pairs_and_roles"),
    ]

    operations = [
        migrations.AddField(
            model_name="study",
            name="model_options",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="study",
            name="rehearsed_from",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="model_rehearsals",
                to="annotation.study",
            ),
        ),
    ]
