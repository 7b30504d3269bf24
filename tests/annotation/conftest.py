from datetime import timedelta

import pytest
from django.db.models import F

from annotation.models import Annotator
from tests.annotation.prolific_server import run_prolific_server


@pytest.fixture
def advance_time():
    """A function that moves every annotator's `last_active` back by its `timedelta` arguments."""
    return lambda **duration: Annotator.objects.update(last_active=F("last_active") - timedelta(**duration))


@pytest.fixture
def prolific(monkeypatch):
    with run_prolific_server() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
