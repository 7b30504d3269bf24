import pytest

from tests.verbalizers.factories import PaidVerbalizer
from verbalizers.registry import BUILT_IN


@pytest.fixture
def requested_ids(monkeypatch):
    """Register the method `paid`, and return the list of the instance ids that it explains."""
    monkeypatch.setitem(BUILT_IN, "paid", "tests.verbalizers.factories:PaidVerbalizer")
    PaidVerbalizer.requested_ids.clear()
    return PaidVerbalizer.requested_ids
