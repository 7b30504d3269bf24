"""The measures of the `decision` task.

Besides the columns that `analysis` lists, the answer table has one row per trial (not per screen), with `prediction`,
`label` and `decision`, none of them blank. `initial_decision` is absent or blank where it was not asked. `helpfulness`
and `ease` are optional. The unassisted condition has the method `none`, and its rows have the hidden `prediction` too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from annotation.task_types.analysis import Baseline, TaskAnalysis
from annotation.task_types.measures import PERCENT_SCALE, RATING_MEASURES, Measure, compute_matches

if TYPE_CHECKING:
    from pandas import DataFrame, Series

MODEL_ERROR_RATE = 0.25  # Assumed by power analysis without a pilot.

_score_decision = partial(compute_matches, first="decision", second="label")
_score_initial_decision = partial(compute_matches, first="initial_decision", second="label")
_score_model = partial(compute_matches, first="prediction", second="label")
_score_agreement = partial(compute_matches, first="decision", second="prediction")


def _compute_gain(answers: DataFrame) -> Series:
    return _score_decision(answers) - _score_initial_decision(answers)


def _compute_over_reliance(answers: DataFrame) -> Series:
    return _score_agreement(answers).where(_score_model(answers) == 0)


def _compute_under_reliance(answers: DataFrame) -> Series:
    return (100 - _score_agreement(answers)).where(_score_model(answers) == 100)


def _compute_switch_rate(answers: DataFrame) -> Series:
    return _score_agreement(answers).where(compute_matches(answers, "initial_decision", "prediction") == 0)


def _compute_rair(answers: DataFrame) -> Series:
    return _compute_switch_rate(answers).where(_score_model(answers) == 100)


def _compute_rsr(answers: DataFrame) -> Series:
    return _score_decision(answers).where((_score_initial_decision(answers) == 100) & (_score_model(answers) == 0))


def _score_person_alone(answers: DataFrame) -> Series:
    return _score_initial_decision(answers.assign(initial_decision=answers.get("initial_decision", "")))


def _make_measure(name: str, topic: str, compute_values: Callable[[DataFrame], Series], definition: str) -> Measure:
    return Measure(
        name=name,
        label=f"{topic} (%)",
        scale=PERCENT_SCALE,
        required_columns=("prediction", "label", "decision"),
        compute_values=compute_values,
        topic=topic,
        noun=topic[0].lower() + topic[1:],
        definition=f"{topic} is {definition}.",
        mean_unit="%",
        difference_unit=" points",
        decimal_places=1,
        default_difference=10,
    )


def _require_initial_decision(measure: Measure) -> Measure:
    return replace(measure, required_columns=(*measure.required_columns, "initial_decision"), is_optional=True)


DECISION_ACCURACY = replace(
    _make_measure("decision_accuracy", "Decision accuracy", _score_decision, "the share of right final decisions"),
    has_baselines=True,
)
INITIAL_ACCURACY = replace(
    _make_measure(
        "initial_accuracy", "Initial accuracy", _score_initial_decision, "the share of right decisions before advice"
    ),
    default_difference=None,
)
DECISION_GAIN = replace(
    _make_measure("decision_gain", "Gain from advice", _compute_gain, "decision accuracy minus initial accuracy"),
    label="Gain from advice (points)",
    noun="the gain from advice",
    scale=PERCENT_SCALE.difference_scale,
    mean_unit=" points",
    default_probabilities=(0.08, 0.78, 0.14),
)
MODEL_AGREEMENT = _make_measure(
    "model_agreement", "Agreement with the model", _score_agreement, "the share of decisions that equal its prediction"
)
OVER_RELIANCE = replace(
    _make_measure(
        "over_reliance", "Over-reliance", _compute_over_reliance, "the share of wrong predictions that were followed"
    ),
    default_probabilities=(0.5, 0.5),
    item_fraction=MODEL_ERROR_RATE,
)
UNDER_RELIANCE = replace(
    _make_measure(
        "under_reliance",
        "Under-reliance",
        _compute_under_reliance,
        "the share of right predictions that were not followed",
    ),
    default_probabilities=(0.85, 0.15),
    item_fraction=1 - MODEL_ERROR_RATE,
)
SWITCH_RATE = replace(
    _make_measure(
        "switch_rate",
        "Switching",
        _compute_switch_rate,
        "the share of decisions that equal the prediction, where the initial decision did not",
    ),
    default_probabilities=(0.55, 0.45),
    trial_fraction=0.35,
)
RAIR = replace(
    _make_measure(
        "rair",
        "Relative AI reliance",
        _compute_rair,
        "the share of decisions that equal the prediction, where it was right and the initial decision wrong",
    ),
    label="Relative AI reliance, RAIR (%)",
    default_probabilities=(0.5, 0.5),
    item_fraction=1 - MODEL_ERROR_RATE,
    trial_fraction=0.25,
)
RSR = replace(
    _make_measure(
        "rsr",
        "Relative self-reliance",
        _compute_rsr,
        "the share of right decisions, where the initial decision was right and the prediction wrong",
    ),
    label="Relative self-reliance, RSR (%)",
    default_probabilities=(0.4, 0.6),
    item_fraction=MODEL_ERROR_RATE,
    trial_fraction=0.6,
)

ANALYSIS = TaskAnalysis(
    name="decision",
    measures=(
        DECISION_ACCURACY,
        *map(_require_initial_decision, (INITIAL_ACCURACY, DECISION_GAIN)),
        MODEL_AGREEMENT,
        OVER_RELIANCE,
        UNDER_RELIANCE,
        *map(_require_initial_decision, (SWITCH_RATE, RAIR, RSR)),
        *RATING_MEASURES,
    ),
    summary_title="Accuracy and reliance",
    procedure="decided on the text's true class, with the advice that their condition showed",
    procedure_details={
        "initial_decision": "Before any advice they made an initial decision from the text alone, which they could "
        "not change afterwards."
    },
    columns={
        "initial_decision": "The class that the annotator took to be true before seeing the model's advice.",
        "decision": "The class that the annotator finally took to be true.",
    },
    required_columns=("prediction", "label", "decision"),
    response_columns=("decision", "initial_decision"),
    reference_column="label",
    baselines=(
        Baseline("model-alone", "the model alone", _score_model, "There is no decision.", is_rival=True),
        Baseline(
            "person-alone", "the person alone", _score_person_alone, "There is no initial decision.", is_rival=True
        ),
    ),
)
