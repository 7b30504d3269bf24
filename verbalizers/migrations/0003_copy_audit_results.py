"""Copy each dataset's latest audit, which release 1 stored as a job's result, into `StoredAudit`."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_audit_results(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    alias = schema_editor.connection.alias
    datasets = apps.get_model("corpus", "Dataset").objects.using(alias)
    audits = apps.get_model("verbalizers", "StoredAudit").objects.using(alias)
    work_units = apps.get_model("jobs", "WorkUnit").objects.using(alias)
    finished_units = work_units.filter(handler="explanations.audit", job__state="done").order_by("job")
    latest_results = {
        arguments["dataset_id"]: result
        for arguments, result in finished_units.values_list("arguments", "job__result")
        if result
    }
    for dataset_id, result in latest_results.items():
        if datasets.filter(pk=dataset_id).exists():
            audits.create(
                dataset_id=dataset_id, fingerprint=result["stamp"], sets=result["sets"], simulation=result["simulation"]
            )


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_work_unit"), ("verbalizers", "0002_stored_audit")]
    operations = [migrations.RunPython(copy_audit_results)]
