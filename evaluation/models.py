from django.db import models


class PilotLink(models.Model):
    """Lets the power analysis of a resized copy use the pilot of the study that it was copied from."""

    study = models.OneToOneField("annotation.Study", models.CASCADE, related_name="+")
    piloted_study = models.ForeignKey("annotation.Study", models.CASCADE, related_name="+")
