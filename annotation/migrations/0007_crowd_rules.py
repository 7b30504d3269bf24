from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0006_model_rehearsals"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="annotator",
            name="unique_slot_holder",
        ),
        migrations.RemoveConstraint(
            model_name="annotator",
            name="unique_annotator_prolific_pid",
        ),
        migrations.AddField(
            model_name="annotator",
            name="counts_activity",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="annotator",
            name="has_answer_rules",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="annotator",
            name="released",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="annotator",
            name="vacated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="answer",
            name="copies",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="answer",
            name="pastes",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="answer",
            name="tab_departures",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="annotator",
            name="state",
            field=models.CharField(
                choices=[
                    ("working", "Working"),
                    ("finished", "Finished"),
                    ("replaced", "Replaced"),
                    ("late", "Late"),
                    ("screened-out", "Screened Out"),
                    ("ineligible", "Ineligible"),
                    ("failed-comprehension", "Failed Comprehension"),
                    ("withdrawn", "Withdrawn"),
                ],
                default="working",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="screen",
            name="role",
            field=models.CharField(
                choices=[
                    ("page", "Page"),
                    ("practice", "Practice"),
                    ("feedback", "Feedback"),
                    ("teaching", "Teaching"),
                    ("pretest", "Pretest"),
                    ("trial", "Trial"),
                    ("check", "Check"),
                    ("questionnaire", "Questionnaire"),
                    ("initial", "Initial"),
                    ("trial-feedback", "Trial-Feedback"),
                    ("comprehension", "Comprehension"),
                    ("second-attempt", "Second-Attempt"),
                ],
                max_length=15,
            ),
        ),
        migrations.AddConstraint(
            model_name="annotator",
            constraint=models.UniqueConstraint(
                condition=models.Q(("pilot", False), ("state__in", ["working", "finished"]), ("vacated", False)),
                fields=("slot",),
                name="unique_slot_holder",
            ),
        ),
        migrations.AddConstraint(
            model_name="annotator",
            constraint=models.UniqueConstraint(
                condition=models.Q(("prolific_pid", ""), _negated=True),
                fields=("study", "prolific_pid", "prolific_session"),
                name="unique_annotator_prolific_ids",
            ),
        ),
    ]
