"""Synthetic answers tables, and assertions on reports."""

import numpy as np
import pandas as pd


def make_answers(annotators=6, items=12, conditions=("none", "heatmap", "template"), classes=("cat", "dog"), seed=1):
    """Every annotator answers every item in every condition. The model is wrong about every fourth item."""
    rng = np.random.default_rng(seed)
    rows = []
    for annotator in range(annotators):
        trials = [(item, condition) for item in range(items) for condition in conditions]
        for position, trial in enumerate(rng.permutation(len(trials)), 1):
            item, condition = trials[trial]
            ratings = {} if condition == "none" else {name: rng.integers(1, 8) for name in ("helpfulness", "ease")}
            rows.append(
                {
                    "annotator": f"A{annotator}",
                    "item": f"{item:03}",
                    "condition": condition,
                    "prediction": classes[item % len(classes)],
                    "label": classes[(item + (item % 4 == 3)) % len(classes)],
                    "guess": classes[(item + (rng.random() < 0.25)) % len(classes)],
                    "coverage": (item + 1) / items,
                    "text": " ".join(["word"] * (item + 1)),
                    "seconds": float(rng.integers(3, 30)),
                    "position": position,
                }
                | ratings
            )
    return pd.DataFrame(rows)


def get_row(table, **criteria):
    """Return the only row of `table` that has the values in `criteria`."""
    matches = table[(table[list(criteria)] == pd.Series(criteria, dtype=object)).all(axis=1)]
    assert len(matches) == 1, matches
    return matches.iloc[0]


def assert_reports_equal(report, other):
    for name, table in report.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], obj=name)


def make_task_answers(task, seed=1):
    """Answers in the columns of `task`, with a slider and a question that has two choices."""
    rng, answers = np.random.default_rng(seed), make_answers(annotators=8, items=24, seed=seed)
    answers = answers.assign(
        task=task,
        question_sure=rng.integers(0, 101, len(answers)),
        question_trust=rng.choice(["yes", "no"], len(answers)),
        own_measures='{"question_sure": [0, 100], "question_trust": ["yes", "no"]}',
    )
    other = answers["condition"].map({"none": "heatmap", "heatmap": "template", "template": "none"})
    is_reversed, is_left = rng.random((2, len(answers))) < 0.5
    first, second = other.where(is_reversed, answers["condition"]), answers["condition"].where(is_reversed, other)
    task_tables = {
        "simulation": answers,
        "rating": answers.drop(columns="guess"),
        "counterfactual": answers.assign(counterfactual_prediction=answers["label"]),
        "decision": answers.drop(columns=["guess", "helpfulness", "ease"]).assign(
            decision=answers["guess"], initial_decision=rng.choice(["cat", "dog"], len(answers))
        ),
        "comparison": answers.drop(columns=["guess", "helpfulness", "ease"]).assign(
            condition=first,
            other_condition=second,
            left_condition=first.where(is_left, second),
            preference=rng.integers(-2, 3, len(answers)),
        ),
    }
    return task_tables[task]
