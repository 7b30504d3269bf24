import json
import random

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

import tellwhy as api
from tests import prerequisites
from verbalizers.audit.simulatability import SimulationCase, simulate_conditions
from verbalizers.audit.simulators import T5Simulator

CUES = {"sport": "goal", "money": "bank", "nature": "moss"}


def make_random_text(seed):
    return " ".join(f"w{number}" for number in random.Random(seed).choices(range(300), k=8))


def make_uninformative_records(size):
    """Records whose texts are independent of their predictions."""
    classes = list(CUES)
    return [
        {
            "id": str(index),
            "tokens": make_random_text(index).split(),
            "scores": [1] * 8,
            "prediction": classes[index % 3],
            "label": "sport",
        }
        for index in range(size)
    ]


def make_explanation_rows(records, **conditions):
    return [
        {"item": record["id"], "condition": name, "explanation": make_explanation(record)}
        for name, make_explanation in conditions.items()
        for record in records
    ]


def get_accuracies(rows):
    return {(row["condition"], row["reads"]): row["accuracy"] for row in rows}


def test_only_informative_explanations_beat_chance():
    records = make_uninformative_records(150)
    explanations = make_explanation_rows(
        records,
        informative=lambda record: CUES[record["prediction"]],
        uninformative=lambda record: make_random_text("x" + record["id"]),
        leaking=lambda record: f"It is {record['prediction']}.",
        blank=lambda record: "",
    )
    rows = api.simulatability(records, explanations)
    accuracies = get_accuracies(rows)
    assert accuracies.pop(("informative", "explanation")) == accuracies.pop(("informative", "text+explanation")) == 100
    assert len(accuracies) == 10 and all(20 < accuracy < 46 for accuracy in accuracies.values())
    last = rows[-1]
    interval = proportion_confint(round(last["accuracy"] * 1.5), 150, method="wilson")
    assert (last["low"] / 100, last["high"] / 100, last["majority"]) == pytest.approx((*interval, 100 / 3))
    assert get_accuracies(api.simulatability(records, explanations[::-1])) == get_accuracies(rows)
    assert get_accuracies(api.simulatability(records, explanations, masked=False))["leaking", "explanation"] == 100


def test_duplicate_texts_share_a_fold():
    cases = [
        SimulationCase(make_random_text(index), make_random_text(index), "ab"[index % 2]) for index in range(100)
    ] * 4
    assert all(row["accuracy"] < 65 for row in simulate_conditions({"copies": cases}, lambda fraction: None))


def test_small_condition_is_skipped_with_reason(tellwhy):
    records = make_uninformative_records(6)
    (tellwhy.directory / "d.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tellwhy.directory / "e.jsonl").write_text(
        "\n".join(map(json.dumps, make_explanation_rows(records, few=lambda record: "x")))
    )
    result = tellwhy("simulatability", "d.jsonl", "e.jsonl", "--out", "s.json")
    rows = json.loads((tellwhy.directory / "s.json").read_text())
    assert [row["accuracy"] for row in rows] == [None] * 3
    assert "5 folds need two predicted classes" in rows[0]["reason"] and rows[0]["reason"] in result.stderr


@pytest.mark.integration
def test_t5_is_fine_tuned_separately_per_fold():
    prerequisites.require_package("torch")
    fields, targets = {"explanation": ["plum"] * 3}, np.array([0, 1, 0])
    splits = [(np.array([0]), np.array([2])), (np.array([1]), np.array([2]))]
    predictions = T5Simulator("google-t5/t5-small", 3, 0)(fields, targets, ["red", "green"], splits)
    assert [fold.tolist() for fold in predictions] == [[0], [1]]
