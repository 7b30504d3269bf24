"""The product's settings in a scratch home, with the test database in a file so that its locking is real."""

import atexit
import os
import shutil
import tempfile

os.environ["TELLWHY_HOME"] = tempfile.mkdtemp(prefix="tellwhy-tests-")
atexit.register(shutil.rmtree, os.environ["TELLWHY_HOME"], ignore_errors=True)
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
os.environ["REDIS_URL"] = os.environ["TELLWHY_URL"] = ""

from tellwhy.settings import *
from tellwhy.settings import DATABASES, HOME

if not os.environ["DATABASE_URL"]:
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.sqlite3")}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
