"""`ids`, `where` and `balance`, the condition key `scores`, and studies of datasets without scores."""

from collections import Counter

import pandas as pd
import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from annotation.config import StudyConfig
from annotation.models import Item
from annotation.services.replacement import replace_invalid_items
from evaluation.report.methods_section import build_methods_paragraph
from evaluation.services import get_study_report
from tellwhy.cli.main import main
from tests import prerequisites
from tests.assertions import assert_bad_input
from tests.console.clients import SignedInClient
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    create_open_study,
    load_test_dataset,
    make_records,
    make_study_source,
)
from verbalizers.importers.readers import read_explanations
from verbalizers.models import StoredExplanation
from verbalizers.services.imports import import_explanations

pytestmark = [pytest.mark.integration, pytest.mark.django_db]


def create_chosen_study(conditions=("heatmap",), **sections):
    load_test_dataset(make_records(48))
    return create_draft_study(conditions, sections)


def get_instances(study, role=Item.Role.TRIAL):
    return [item.instance for item in study.items.filter(role=role)]


def get_keys(study, role=Item.Role.TRIAL):
    return {instance.key for instance in get_instances(study, role)}


def count_genres(study, role=Item.Role.TRIAL):
    return Counter(instance.extra["genre"] for instance in get_instances(study, role))


def fail_explanation(instance):
    StoredExplanation.objects.filter(instance=instance).update(error="Failed.")


def test_ids_choose_exactly_those_items():
    study = create_chosen_study(sample={"ids": ["secret-3", "secret-40"]}, practice={"ids": "secret-5"})
    assert (get_keys(study), get_keys(study, Item.Role.PRACTICE)) == ({"secret-3", "secret-40"}, {"secret-5"})
    fail_explanation(get_instances(study)[0])
    replace_invalid_items(study)
    assert get_keys(study) == {"secret-40"}


def test_where_and_balance_hold_after_replacement():
    sample = {"size": 8, "where": {"Genre": ["Drama", "horror"]}, "balance": ["genre", "label"]}
    study = create_chosen_study(
        sample=sample, practice={"size": 2, "where": {"genre": "comedy"}, "balance": "prediction"}
    )
    for role in (Item.Role.TRIAL, Item.Role.PRACTICE):
        fail_explanation(next(item for item in get_instances(study, role) if item.label == item.prediction))
    assert replace_invalid_items(study) == 2
    groups = Counter((instance.extra["genre"], instance.label) for instance in get_instances(study))
    assert groups == {(genre, label): 2 for genre in ("drama", "horror") for label in ("cat", "dog")}
    assert count_genres(study, Item.Role.PRACTICE) == {"comedy": 2}
    assert {instance.prediction for instance in get_instances(study, Item.Role.PRACTICE)} == {"cat", "dog"}


def test_balance_without_size_takes_the_largest_sample():
    counts = count_genres(create_chosen_study(sample={"balance": "genre"}, practice=1))
    assert counts == {"drama": 15, "comedy": 15, "horror": 15}


def test_examples_inherit_where():
    study = create_chosen_study(sample={"size": 4, "where": {"genre": "drama"}}, practice=3)
    assert count_genres(study, Item.Role.PRACTICE) == {"drama": 3}


@pytest.mark.parametrize(
    ("sample", "code"),
    [
        ({"ids": ["secret-99"]}, "unknown_id"),
        ({"ids": ["secret-1"], "max_words": 2}, "ineligible_id"),
        ({"ids": ["secret-0", "secret-1"], "where": {"genre": "drama"}}, "ineligible_id"),
        ({"where": {"mood": "sad"}}, "unknown_item_column"),
        ({"where": {"genre": "opera"}}, "no_matching_instances"),
        ({"size": 4, "balance": "genre"}, "size_not_divisible_by_groups"),
        ({"size": 20, "where": {"genre": "drama"}}, "too_few_instances"),
    ],
)
def test_impossible_choice_is_rejected(sample, code):
    with assert_bad_input(code):
        create_chosen_study(sample=sample)


def test_bare_number_stays_a_number_and_an_id_has_one_role():
    config = StudyConfig.model_validate(make_study_source(dataset={"practice": "2"}))
    assert [config.model_dump()["datasets"][0][key] for key in ("practice", "teaching")] == [2, 0]
    with pytest.raises(ValidationError, match="twice"):
        StudyConfig.model_validate(make_study_source(dataset={"practice": {"ids": "a"}, "sample": {"ids": "a"}}))


def test_conditions_explain_their_own_attribution_sets():
    first, last = [1] + [0] * 8, [0] * 8 + [1]
    dataset = load_test_dataset([record | {"scores": {"ig": first, "lime": last}} for record in make_records()])
    study = create_open_study(
        [{"method": "heatmap", "scores": "ig"}, {"method": "heatmap", "scores": "lime"}, "none"],
        {"sample": {"size": 6}},
    )
    shadings = {
        condition.name: condition.explanations.explanations.first().shading for condition in study.conditions.all()
    }
    assert shadings == {"heatmap-ig": first, "heatmap-lime": last, "none": None}
    AnnotatorClient(study.code).answer_steps()
    design = build_methods_paragraph(get_study_report(study))
    assert "heatmap-lime (method heatmap, attributions lime) and none." in design
    admin = SignedInClient("boss", admin=True)
    data = admin.call_api("get", f"datasets/{dataset.pk}/instances/0?scores=lime").json()
    assert data["content"]["scores"] == last and {entry["scores"] for entry in data["explanations"]} == {"lime"}
    with assert_bad_input("unknown_score_set"):
        create_draft_study([{"method": "heatmap", "scores": "shap"}], name="other")


def test_dataset_without_scores_serves_the_items_that_an_import_covers():
    dataset = load_test_dataset([{"text": f"Text {index}.", "prediction": "ab"[index % 2] * 3} for index in range(6)])
    rows = [{"item": item, "condition": "free", "explanation": "It is short."} for item in "1256"]
    import_explanations(dataset, read_explanations(rows))
    study = create_open_study(["none", "free"])
    assert get_keys(study) == set("1256")
    with assert_bad_input("scores_required"):
        create_draft_study(["heatmap"], name="other")


@pytest.mark.reference
def test_published_counterfactual_items_run_as_a_study():
    path = prerequisites.SHARED / "data" / "counterfactual" / "items.csv"
    if not path.exists():
        pytest.skip("needs the reference data")
    methods = ["LIME", "Anchor", "prototype", "decision_boundary"]
    roles = [
        "text=context",
        "prediction=model",
        "counterfactual=perturbation",
        "counterfactual_prediction=perturbation_model",
    ]
    commands = [["load", str(path), "--name", "pets", *(f"--column={role}" for role in roles)]]
    commands += [["import", str(path), "--dataset", "pets", f"--column=explanation={method}"] for method in methods]
    for command in commands:
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
    study = create_open_study(methods, task="counterfactual", design="between")
    shown_html = ""
    for _ in methods:  # Each annotator always guesses the first class, "neg".
        shown_html += "".join(step["html"] for step in AnnotatorClient(study.code).answer_steps())
    assert "<ins>bulk</ins>" in shown_html and "Conditions for model predicting &#x27;neg&#x27;" in shown_html

    items = pd.read_csv(path)
    is_correct, is_flipped = items["perturbation_model"] == "neg", items["perturbation_model"] != items["model"]
    cells = get_study_report(study).cells.query("measure == 'accuracy'").set_index(["subset", "condition"])["mean"]
    for method in methods:
        assert cells["all", method] == pytest.approx(100 * is_correct.mean())
        assert cells["flipped", method] == pytest.approx(100 * is_correct[is_flipped].mean())
