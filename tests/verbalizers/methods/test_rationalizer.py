import random
import re

import pytest

from tellwhy import verbalize
from tests import prerequisites
from tests.assertions import assert_bad_input

pytestmark = pytest.mark.integration

CUES = {"sport": "goal", "money": "shares", "world": "treaty"}


@pytest.fixture(autouse=True)
def torch():
    prerequisites.require_package("torch")
    import torch  # noqa: PLC0415  # Slow to load.

    return torch


def make_cue_records(names=tuple(CUES)):
    """One word decides each prediction, and it is the only one whose score is below 0."""
    rng, records = random.Random(1), []
    for name, cue in list(zip(names, CUES.values(), strict=True)) * 40:
        tokens = [f"w{rng.randrange(30)}" for _ in range(rng.randrange(12))]
        tokens.insert(rng.randint(0, len(tokens)), cue)
        records.append({"tokens": tokens, "scores": [-1 if word == cue else 1 for word in tokens], "prediction": name})
    return records


def test_rationalizer_finds_decisive_word_and_reports_agreement():
    records = verbalize(make_cue_records(), "learned-rationale", k=1)
    assert [record["quotes"] for record in records] == [[cue] for cue in CUES.values()] * 40
    assert all(record["details"]["reproduced"] and not record["coverage"] for record in records)
    assert re.findall(r"reproduces (\d+)%", records[0]["details"]["note"]) == ["100", "100"]


def test_rationalizer_depends_on_seed_but_not_class_names():
    first = verbalize(make_cue_records(), "learned-rationale", steps=5)
    assert verbalize(make_cue_records(("c", "b", "a")), "learned-rationale", steps=5) == first
    assert verbalize(make_cue_records(), "learned-rationale", steps=5, seed=1) != first


def test_rationalizer_rejects_insufficient_data():
    for records in (make_cue_records()[:9], make_cue_records()[::3]):
        with assert_bad_input("insufficient_training_data"):
            verbalize(records, "learned-rationale")


def test_entmax_matches_closed_form_and_gradient(torch):
    """For two scores t apart, the first gets (t/4 + sqrt(1/2 - t²/16))²."""
    from verbalizers.methods.attention import compute_entmax  # noqa: PLC0415  # Loads PyTorch.

    scores = torch.tensor([[1.0, 0.0, -3.0, 9.0]], dtype=torch.float64, requires_grad=True)
    allowed = torch.tensor([[True, True, True, False]])
    first = (1 / 4 + (1 / 2 - 1 / 16) ** 0.5) ** 2
    assert compute_entmax(scores, allowed)[0].tolist() == [pytest.approx(first), pytest.approx(1 - first), 0, 0]
    assert torch.autograd.gradcheck(lambda scores: compute_entmax(scores, allowed), scores)
