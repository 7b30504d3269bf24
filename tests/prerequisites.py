"""What a test needs from the machine. Where it is missing the test is skipped, except in CI."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def require_resource(present, description):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return present


def require_program(name):
    postgresql_directories = map(
        str, Path("/usr/lib/postgresql").glob("*/bin")
    )  # Where Debian keeps PostgreSQL's server.
    return require_resource(
        shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *postgresql_directories])), f"the program {name}"
    )


def require_package(name):
    require_resource(find_spec(name), f"the package {name}")
