from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_handler_names")]
    operations = [
        migrations.RemoveIndex("piece", "pieces_to_do"),
        migrations.RenameModel("Piece", "WorkUnit"),
        migrations.AlterField(
            "workunit", "job", models.ForeignKey("jobs.job", models.CASCADE, related_name="work_units")
        ),
        migrations.AddIndex(
            "workunit", models.Index(fields=["job", "stage"], condition=models.Q(done=False), name="pending_work_units")
        ),
        migrations.AddField("job", "error_codes", models.JSONField(default=list)),
    ]
