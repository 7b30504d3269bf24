import pytest

from corpus.exceptions import BadInput
from tests.tellwhy.fuzz import SEEDS, get_readers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("name", SEEDS)
def test_fuzz_seeds_are_valid(tmp_path, name):
    (tmp_path / name).write_text(SEEDS[name])

    assert get_readers()[name](tmp_path / name) is not None


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("lib.model", "nr_sv 1 1", "nr_sv 1e308 1e308", "line 7: expected two classes"),
    ],
)
def test_fuzz_finding_is_rejected(tmp_path, name, old, new, cause):
    (tmp_path / name).write_text(SEEDS[name].replace(old, new))

    with pytest.raises(BadInput, match=cause):
        get_readers()[name](tmp_path / name)
