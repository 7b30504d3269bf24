import pytest

from annotation.config import dump_study_config
from tests.assertions import assert_bad_input
from tests.studies import (
    parse_study_file,
)

STUDY_FILE = """
name: 2027
Design: Latin square
annotators-per-item: 3
datasets:
  - name: pets
    conditions: [none, heatmap, {name: short, method: rationale, options: {k: 2}}]
    sample:
questions:
  before: [{name: expert, text: Are you one, type: choice, choices: [yes, no]}]
"""


def test_study_file_accepts_informal_spelling():
    config = parse_study_file(STUDY_FILE)

    assert (config.name, config.design, config.annotators_per_item) == ("2027", "latin-square", 3)
    assert [(c.name, c.method) for c in config.datasets[0].conditions] == [
        ("none", "none"),
        ("heatmap", "heatmap"),
        ("short", "rationale"),
    ]
    assert config.questions.before[0].choices == ["yes", "no"]
    assert parse_study_file(dump_study_config(config)) == config


@pytest.mark.parametrize(
    ("old", "new", "code", "params"),
    [
        ("annotators-per-item", "annotators", "extra_forbidden", {}),
        ("item: 3", "item: 0", "greater_than_equal", {"ge": 1}),
        ("heatmap", "none", "duplicate_name", {"kind": "condition", "name": "none"}),
        ("name: short", "name: all", "reserved_condition_name", {"name": "all"}),
        ("Latin square", "learn-then-test", "teaching_required", {}),
        ("annotators-per-item", "pretest", "learn_then_test_required", {}),
        ("name: expert", "name: guess", "duplicate_name", {"kind": "question", "name": "guess"}),
        ("type: choice", "type: text", "choices_type_mismatch", {}),
        ("sample:", "sample: {model_wrong: 25}", "less_than_equal", {"le": 1}),
    ],
)
def test_invalid_study_file_reports_error_code(old, new, code, params):
    with assert_bad_input(code, **params):
        parse_study_file(STUDY_FILE.replace(old, new))


@pytest.mark.parametrize("spelling", ["None", "NONE", "{method: None}"])
def test_control_condition_name_is_normalized(spelling):
    config = parse_study_file(f"name: s\ndatasets: [{{name: pets, conditions: [{spelling}, heatmap]}}]")
    assert config.datasets[0].conditions[0].name == "none"
