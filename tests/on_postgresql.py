"""Run the tests that use Django's test database again on PostgreSQL.

    python -m tests.on_postgresql make test ARGS="-p tests.on_postgresql"

As a program, this starts a PostgreSQL on loopback for a command. As a plugin, it leaves out every other test.
"""

import os
import signal
import subprocess
import sys

DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}


def pytest_collection_modifyitems(config, items):
    using = {item for item in items if item.get_closest_marker("django_db") or DATABASE_FIXTURES & {*item.fixturenames}}
    config.hook.pytest_deselected(items=[item for item in items if item not in using])
    items[:] = [item for item in items if item in using]


if __name__ == "__main__":
    from tests.services import Postgres

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    server = Postgres()
    try:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"TEST_DATABASE_URL": server.create_database()}))
    finally:
        server.stop()
