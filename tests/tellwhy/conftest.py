import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.prerequisites import ROOT
from tests.processes import Installation
from tests.services import Postgres, Redis


@pytest.fixture(scope="session")
def seed_data(tmp_path_factory):
    """The output of `seed_installation`: a data directory, its backup, a join code and an API token."""
    installation = Installation(tmp_path_factory.mktemp("prepared"))
    backup = installation.directory / "backup.zip"
    stdout = subprocess.check_output(
        [sys.executable, "-m", "tests.tellwhy.seeding", backup], env=installation.env, cwd=ROOT
    )
    return SimpleNamespace(home=installation.home, backup=backup, **json.loads(stdout))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def seeded_installation(request, tellwhy, seed_data):
    """An installation with the seeded studies, on SQLite or on the database named by the parameter."""
    tellwhy.env |= {"TELLWHY_JOB_LEASE_SECONDS": "2", "PYTHONPATH": str(ROOT)}
    tellwhy.env["DJANGO_SETTINGS_MODULE"] = "tests.tellwhy.seeded_settings"
    if getattr(request, "param", "sqlite") == "sqlite":
        shutil.copytree(seed_data.home, tellwhy.home)
    else:
        tellwhy.env["DATABASE_URL"] = request.getfixturevalue("postgres").create_database()
        tellwhy("restore", seed_data.backup)
    return tellwhy
