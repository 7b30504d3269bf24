"""Replace the import paths that release 1 stored with the handlers' registered names."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

HANDLER_NAMES = {
    "console.datasets.remove": "dataset.delete",
    "console.datasets.take_table": "explanations.import",
    "console.studies.build": "study.save",
    "console.studies.freeze": "study.freeze",
    "console.studies.replace": "study.replace_items",
    "console.studies.simulate": "study.simulate",
    "corpus.store.run_load": "dataset.load",
    "evaluation.studies.prepare": "report.build",
    "verbalizers.audit_stored.report": "explanations.audit",
    "verbalizers.store.compute": "explanations.compute",
    "verbalizers.trees.stored.fit": "trees.fit",
}


def rename_handlers(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    model = apps.get_model("jobs", "Piece")  # type: ignore[misc]  # The next migration renames it.
    work_units = model.objects.using(schema_editor.connection.alias)
    for import_path, name in HANDLER_NAMES.items():
        work_units.filter(handler=import_path).update(handler=name)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial")]
    operations = [migrations.RunPython(rename_handlers)]
