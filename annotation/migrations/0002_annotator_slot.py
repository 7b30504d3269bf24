"""Rename `Place` to `AnnotatorSlot`, and recreate the unique constraints under descriptive names.

Recreating `unique_slot_holder` also updates its predicate. Django 5.2 compiled `pilot=False` to `NOT pilot` and
Django 6.1 compiles it to `pilot = 0`, and SQLite uses a partial index only for queries with the same predicate.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotation", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("annotator", "one_holder_a_place"),
        migrations.RemoveConstraint("annotator", "one_place_a_person"),
        migrations.RemoveConstraint("annotator", "one_annotator_a_number"),
        migrations.RemoveConstraint("answer", "one_answer_a_step"),
        migrations.RemoveConstraint("condition", "one_condition_a_name"),
        migrations.RemoveConstraint("item", "one_role_an_instance"),
        migrations.RemoveConstraint("place", "one_place_a_number"),
        migrations.RenameModel("Place", "AnnotatorSlot"),
        migrations.RenameField("annotator", "place", "slot"),
        migrations.AlterField(
            "annotatorslot",
            "study",
            models.ForeignKey("annotation.study", models.CASCADE, related_name="slots", db_index=False),
        ),
        migrations.AddConstraint(
            "annotatorslot", models.UniqueConstraint(fields=["study", "number"], name="unique_slot_number")
        ),
        migrations.AddConstraint(
            "item", models.UniqueConstraint(fields=["study", "instance"], name="unique_item_instance")
        ),
        migrations.AddConstraint(
            "condition", models.UniqueConstraint(fields=["study", "dataset", "name"], name="unique_condition_name")
        ),
        migrations.AddConstraint(
            "answer", models.UniqueConstraint(fields=["annotator", "position"], name="unique_answer_position")
        ),
        migrations.AddConstraint(
            "annotator", models.UniqueConstraint(fields=["study", "number"], name="unique_annotator_number")
        ),
        migrations.AddConstraint(
            "annotator",
            models.UniqueConstraint(
                fields=["slot"],
                condition=models.Q(state__in=["working", "finished"], pilot=False),
                name="unique_slot_holder",
            ),
        ),
        migrations.AddConstraint(
            "annotator",
            models.UniqueConstraint(
                fields=["study", "prolific_pid"],
                condition=~models.Q(prolific_pid=""),
                name="unique_annotator_prolific_pid",
            ),
        ),
    ]
