"""The outcome measures of a task. Reports, charts, exports and power analysis iterate over them.

This module imports neither Django nor pandas, so that command-line options and forms can be built from it.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pandas import DataFrame, Series


class Scale(NamedTuple):
    """The range of a measure's values in a single trial."""

    low: float
    high: float
    step: float  # The smallest difference between two values.

    @property
    def difference_scale(self) -> Scale:
        """The scale of a difference between two values."""
        return Scale(self.low - self.high, self.high - self.low, self.step)

    @property
    def points(self) -> range:
        """The integers from `low` to `high`."""
        return range(int(self.low), int(self.high) + 1)


PERCENT_SCALE = Scale(0, 100, 100)  # A binary outcome, whose mean is a percentage.
RATING_SCALE = Scale(1, 7, 1)
LIKERT_SCALE = Scale(1, 5, 1)
MAX_QUOTED_LENGTH = 120
MAX_RATING_POINTS = 9  # An own measure with more points gets no distribution and no ordinal test.

# The lowest and the highest value of a numeric column, or the two choices of a question.
type MeasureRange = tuple[float, float] | tuple[str, str]


@dataclass(frozen=True)
class Measure:
    """A value per trial that is averaged within annotators and compared between conditions."""

    name: str  # The value in the `measure` column of a report's tables.
    label: str  # The heading in tables and charts, with the unit.
    scale: Scale
    required_columns: tuple[str, ...]  # The columns of the answers table that `compute_values` reads.
    compute_values: Callable[[DataFrame], Series]  # NaN leaves the trial out of this measure.

    topic: str  # The heading of the measure's finding.
    noun: str  # The measure's name within a sentence.
    definition: str = ""  # A sentence for the methods text and for legends.
    mean_unit: str = ""  # The suffix of a mean within a sentence.
    difference_unit: str = ""  # The suffix of a difference within a sentence.
    decimal_places: int = 2

    is_optional: bool = False  # Whether a report omits the measure when no trial has a value.
    is_column: bool = False  # Whether it is answered directly, in the column `name`. It then gets agreement statistics.
    is_own: bool = False  # Whether the researcher defined it. It is then split by right and wrong answers too.
    is_rating: bool = False  # An ordinal rating also gets a distribution and an ordinal test.
    is_pretest: bool = False  # Whether it is estimated from the pre-test trials, which other measures leave out.
    is_gain: bool = False  # Whether the estimate is the post-test mean minus the pre-test mean.
    is_preference: bool = False  # Whether it compares a pair of conditions by itself, and so is tested against 0.
    choices: tuple[str, ...] = ()  # Of a question with two choices. The measure is the percentage of the first.
    requires_explanation: bool = False  # Whether a control condition has no value.
    has_baselines: bool = False  # Whether the report's `baselines` table is in terms of this measure.
    zero_subset: str | None = None  # The name of the subset in which every value is 0 by definition.

    # What power analysis assumes without a pilot.
    default_difference: float | None = None  # None: the measure does not depend on the condition.
    default_probabilities: tuple[float, ...] = ()  # Of each scale point. Empty: those of guesses or of ratings.
    item_fraction: float = 1  # The fraction of items that can have a value.
    trial_fraction: float = 1  # The fraction of those items' trials that have one.

    @property
    def short_label(self) -> str:
        return self.name.capitalize() if self.name in self.noun.split() else self.topic

    @property
    def is_signed(self) -> bool:
        """Whether 0 is the neutral value between negative and positive ones."""
        return self.is_gain or self.scale.low < 0 < self.scale.high

    @property
    def is_conditional(self) -> bool:
        """Whether only the trials that meet a criterion have a value."""
        return min(self.item_fraction, self.trial_fraction) < 1

    @property
    def value_range(self) -> MeasureRange:
        return (self.choices[0], self.choices[1]) if self.choices else (self.scale.low, self.scale.high)

    def is_computable(self, answers: DataFrame) -> bool:
        return all(column in answers for column in self.required_columns)


def compute_matches(answers: DataFrame, first: str, second: str) -> Series:
    """Return 100 where the columns `first` and `second` are equal, 0 where they differ and NaN where one is blank."""
    is_complete = (answers[first] != "") & (answers[second] != "")
    return 100 * (answers[first] == answers[second]).astype(float).where(is_complete)


def make_accuracy_measures(reference_column: str, label: str, topic: str, definition: str) -> tuple[Measure, ...]:
    """Return the accuracy of `guess` against `reference_column`, with its pre-test value and its gain."""
    base = Measure(
        name="accuracy",
        label=f"{label} (%)",
        scale=PERCENT_SCALE,
        required_columns=(reference_column, "guess"),
        compute_values=partial(compute_matches, first="guess", second=reference_column),
        topic=topic,
        noun="accuracy",
        definition=definition,
        mean_unit="%",
        difference_unit=" points",
        decimal_places=1,
    )
    pretest = replace(
        base,
        name="pretest_accuracy",
        label="Pre-test accuracy (%)",
        topic="Pre-test accuracy",
        noun="accuracy before learning",
        definition="Pre-test accuracy is that of the trials before the teaching examples, which other means leave out.",
        is_optional=True,
        is_pretest=True,
    )
    gain = replace(
        base,
        name="gain",
        label="Gain from learning (points)",
        topic="Learning",
        noun="the gain from learning",
        definition="The gain from learning is accuracy after the teaching examples minus accuracy before them.",
        mean_unit=" points",
        is_optional=True,
        is_gain=True,
        default_difference=10,
    )
    return replace(base, has_baselines=True, zero_subset="simulation-wrong", default_difference=10), pretest, gain


def make_own_measure(column: str, value_range: MeasureRange, is_integer: bool = True) -> Measure:
    """Return the measure for a column of the researcher's own. `is_integer` says whether all its values are."""
    name = column.removeprefix("question_").replace("_", " ")
    low, high = value_range
    if isinstance(low, str) or isinstance(high, str):
        return Measure(
            name=column,
            label=f"{name.capitalize()}: {low} (%)",
            scale=PERCENT_SCALE,
            required_columns=(column,),
            compute_values=lambda answers: answers[column].map({low: 100, high: 0}).astype(float),
            topic=name.capitalize(),
            noun=f"the share of “{low}” for {name}",
            definition=f"{name.capitalize()} is the percentage of answers that are “{low}” and not “{high}”.",
            mean_unit="%",
            difference_unit=" points",
            decimal_places=1,
            is_optional=True,
            is_column=True,
            is_own=True,
            choices=(str(low), str(high)),
            default_difference=10,
        )
    is_discrete = is_integer and float(low).is_integer() and float(high).is_integer()
    span = high - low
    return Measure(
        name=column,
        label=f"{name.capitalize()} ({low:g} to {high:g})",
        scale=Scale(low, high, 1 if is_discrete else span / 100),
        required_columns=(column,),
        compute_values=itemgetter(column),
        topic=name.capitalize(),
        noun=name,
        definition=f"{name.capitalize()} is on a scale from {low:g} to {high:g}.",
        decimal_places=1 if span >= 50 else 2,
        is_optional=True,
        is_column=True,
        is_own=True,
        is_rating=is_discrete and 2 <= span < MAX_RATING_POINTS,
        default_difference=float(f"{span / 10:.1g}"),
    )


def add_question_wording(measure: Measure, text: str) -> Measure:
    """Return `measure` with sentences that quote its question's `text`, or unchanged if `text` is empty."""
    if not text:
        return measure
    quotation = f"“{textwrap.shorten(text, MAX_QUOTED_LENGTH, placeholder='…')}”"
    subject = f"the share of “{measure.choices[0]}” for" if measure.choices else "the answer to"
    definition = f"{measure.definition.removesuffix('.')}, in answer to {quotation}."
    return replace(measure, noun=f"{subject} {quotation}", definition=definition)


def _make_rating_measure(name: str, topic: str) -> Measure:
    """Return the measure for the rating of an explanation in the column `name`."""
    return Measure(
        name=name,
        label=f"{topic} ({RATING_SCALE.low}–{RATING_SCALE.high})",
        scale=RATING_SCALE,
        required_columns=(name,),
        compute_values=itemgetter(name),
        topic=topic,
        noun=name,
        mean_unit=f" of {RATING_SCALE.high}",
        is_optional=True,
        is_column=True,
        is_rating=True,
        requires_explanation=True,
        default_difference=0.5,
    )


RATING_MEASURES = (
    _make_rating_measure("helpfulness", "Helpfulness"),
    _make_rating_measure("ease", "Ease of understanding"),
)
