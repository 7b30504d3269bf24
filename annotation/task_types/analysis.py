"""The analysis side of a task type: all that evaluation knows about it. This module does not import pandas.

The answer table of every task has a row per trial, with these columns besides the task's own:

- `annotator`, `item`, `condition`, and `task` (the task's name).
- `explanation_method`: the method of `condition`. The method `none` makes it a control, whatever its name.
- `own_measures`, if a `during` question is a scale, a slider or has two choices: the same JSON object in every row,
  from `config.questions.measure_ranges`, such as `{"question_sure": [0, 100], "question_trust": ["yes", "no"]}`.
- `phase` (`pre` or `post`) in a learn-then-test study, and `retest` (`same` in every row) if it repeats the pre-test's
  items. The gain is then paired by annotator and item. `PowerDesign.retest` takes the same value.

A table therefore determines its own figures. `StudyMetadata` adds only wording: `task`, and `questions` (the text of
each `during` question by name).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from annotation.task_types.measures import Measure

if TYPE_CHECKING:
    from pandas import DataFrame, Series


class Baseline(NamedTuple):
    """A strategy that needs no explanation. The measure with `has_baselines` is compared with it on the same trials."""

    name: str  # The value in the `strategy` column of a report.
    label: str  # A noun phrase, in lower case.
    compute_values: Callable[[DataFrame], Series]  # 100 or 0 per trial. NaN leaves the trial out.
    empty_reason: str
    is_reported: bool = True  # Whether the findings give its score. Charts mark the first such baseline.
    is_rival: bool = False  # Whether the findings also say if annotators beat it.


class SubsetRule(NamedTuple):
    """One of a task's main subsets."""

    name: str
    label: str
    definition: str
    select_rows: Callable[[DataFrame], Series]
    empty_reason: str
    is_outcome: bool = False  # Whether the answers define it, which rules out tests.


@dataclass(frozen=True, kw_only=True)
class TaskAnalysis:
    name: str
    measures: tuple[Measure, ...]  # In display order.
    summary_title: str  # The heading of the table of means.
    procedure: str  # For the methods text. Continues "In each trial, annotators ...".
    # Further sentences for the methods text, each by the column that must have values for it to apply.
    procedure_details: Mapping[str, str] = field(default_factory=dict)

    columns: Mapping[str, str] = field(default_factory=dict)  # The task's own text columns, with their descriptions.
    required_columns: tuple[str, ...] = ()  # Besides annotator, item and condition.
    # The answers that name a class. Each gets nominal agreement. The first is right if it equals `reference_column`.
    response_columns: tuple[str, ...] = ()
    reference_column: str = ""
    # Whether a trial compares `condition` with `other_condition`. Each pair is then analysed as one condition.
    compares_pairs: bool = False

    baselines: tuple[Baseline, ...] = ()
    subsets: tuple[SubsetRule, ...] = ()

    @property
    def response_column(self) -> str:
        """The answer that is right or wrong, or "" if the task has none."""
        return self.response_columns[0] if self.response_columns else ""

    @property
    def item_class_columns(self) -> tuple[str, ...]:
        """The columns that give a class of the item, as opposed to an answer."""
        return tuple(dict.fromkeys(filter(None, ("prediction", "label", self.reference_column))))

    @property
    def numeric_measures(self) -> list[Measure]:
        """The measures that are answered as a number, in the column of their name."""
        return [measure for measure in self.measures if measure.is_column and not measure.choices]

    @property
    def answer_columns(self) -> tuple[str, ...]:
        return (*self.response_columns, *(measure.name for measure in self.measures if measure.is_column))
