import pytest

from corpus.services import search_instances
from tests.assertions import assert_bad_input
from tests.studies import load_test_dataset

TEXTS = ["Übler Film, große Pause", "Ein U\u0308BLER Tag (100%)", "Плохой фильм", "SIKICI ΟΔΟΣ", "a plain film"]


@pytest.fixture
def dataset(db):
    records = [{"tokens": text.split(), "scores": [1] * len(text.split()), "text": text} for text in TEXTS]
    return load_test_dataset([record | {"prediction": "a"} for record in records])


def test_search_ignores_word_order_and_case(dataset):
    expected_positions = {
        "übler": [0, 1],
        "film  ÜBLER": [0],
        "GROẞE": [0],
        "ФИЛЬМ плохой": [2],
        "sıkıcı οδος": [3],
        "FILM plain": [4],
        "übler (100%)": [1],
        "ü.ler": [],
        "ü[(\\": [],
        "5": [4],
    }
    for query, positions in expected_positions.items():
        assert [instance.position for instance in search_instances(dataset, query)] == positions, query


def test_query_length_is_limited(dataset):
    assert not search_instances(dataset, " ".join(map(chr, range(0x4E00, 0x4EFA))))
    with assert_bad_input("query_too_long"):
        search_instances(dataset, "a" * 501)
