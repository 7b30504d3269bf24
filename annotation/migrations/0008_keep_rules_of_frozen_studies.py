from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def keep_rules_of_frozen_studies(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A study that has left the draft state replaces no excluded annotator, and counts no browser activity."""
    alias = schema_editor.connection.alias
    for study in apps.get_model("annotation", "Study").objects.using(alias).exclude(state="draft"):
        study.source["exclude"]["replace"] = False
        study.source["count_activity"] = False
        study.save(using=alias, update_fields=["source"])


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0007_crowd_rules"),
    ]

    operations = [
        migrations.RunPython(keep_rules_of_frozen_studies, migrations.RunPython.noop),
    ]
