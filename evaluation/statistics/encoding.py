"""Prepare normalized answers for the statistics: integer codes, a canonical order, and pairs as conditions."""

from collections.abc import Container, Iterable

import numpy as np
import pandas as pd
from pandas import DataFrame

from annotation.task_types.analysis import TaskAnalysis
from evaluation.readers.cells import get_natural_sort_key
from evaluation.readers.tasks import METHOD_COLUMNS, find_controls


def encode_answers(answers: DataFrame, analysis: TaskAnalysis) -> DataFrame:
    """Add integer codes to normalized `answers`, in columns with a leading underscore, and sort them canonically."""
    if analysis.compares_pairs:
        answers = orient_pairs(answers)
    codes = {name: pd.factorize(answers[name], sort=True)[0] for name in ("dataset", "annotator", "item", "condition")}
    items = np.unique(codes["dataset"] << 32 | codes["item"], return_inverse=True)[1]
    responses = answers.get(analysis.response_column, pd.Series("", answers.index))
    encoded = answers.assign(
        _annotator=codes["annotator"],
        _item=items,
        _unit=items << 32 | codes["condition"],
        _response=np.where(responses == "", np.nan, pd.factorize(responses, sort=True)[0]),
        _pre=answers.get("phase", "") == "pre",
    )
    sort_columns = ["_unit", "_annotator", "_pre", "position"]
    return encoded.sort_values([column for column in sort_columns if column in encoded])


def order_conditions(names: Iterable[str], controls: Container[str]) -> list[str]:
    """Return the distinct `names` in natural order, with `controls` first."""
    return sorted(set(names), key=lambda name: (name not in controls, get_natural_sort_key(name)))


def list_conditions(answers: DataFrame) -> list[str]:
    """Return the conditions of `answers` in the report's order."""
    return order_conditions(answers["condition"].unique(), find_controls(answers))


def orient_pairs(answers: DataFrame) -> DataFrame:
    """Make each pair one condition, "a vs b", whichever way round a row names it. `preference` is then for a.

    As in a contrast, b is the earlier in the report's order, such as a control. The columns `_a` and `_b` hold both.
    """
    condition, other = answers["condition"], answers["other_condition"]
    order = pd.Index(order_conditions([*condition.unique(), *other.unique()], find_controls(answers)))
    is_reversed = order.get_indexer(condition) < order.get_indexer(other)
    a, b = condition.mask(is_reversed, other), other.mask(is_reversed, condition)
    return answers.drop(columns=["other_condition", *METHOD_COLUMNS.values()], errors="ignore").assign(
        _a=a,
        _b=b,
        condition=a + " vs " + b,
        preference=answers["preference"].mask(is_reversed, 0 - answers["preference"]),
    )
