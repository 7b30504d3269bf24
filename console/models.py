"""The secrets by which people and scripts sign in. Only their hashes are stored."""

from django.conf import settings
from django.db import models


class Key(models.Model):
    class Kind(models.TextChoices):
        LINK = "link"  # Signs a browser in, once.
        TOKEN = "token"  # For the REST API.

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="keys")
    kind = models.CharField(max_length=5, choices=Kind)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)
