from tests.tellwhy.conftest import postgres  # noqa: F401
