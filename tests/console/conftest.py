import pytest

from tests.console.clients import SignedInClient


@pytest.fixture
def admin(db):
    return SignedInClient("boss", admin=True)


@pytest.fixture
def researcher(db):
    return SignedInClient("researcher")
