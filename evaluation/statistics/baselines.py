"""Score a task's baselines, and compare the annotators with them on the same trials."""

from collections.abc import Iterator, Sequence

import numpy as np
from pandas import DataFrame

from annotation.task_types.analysis import Baseline
from annotation.task_types.measures import Measure
from evaluation.statistics.comparisons import ConditionComparer, adjust_rows, compute_test_against_zero
from evaluation.statistics.rows import BaselineRow


def compute_baselines(
    answers: DataFrame, comparer: ConditionComparer, baselines: Sequence[Baseline]
) -> Iterator[BaselineRow]:
    """Yield a row for each condition and baseline. `answers` is from `encode_answers`."""
    for measure in comparer.measures:
        if measure.has_baselines:
            rows = [adjust_rows(list(_score_baseline(answers, comparer, measure, baseline))) for baseline in baselines]
            for condition_rows in zip(*rows, strict=True):
                yield from condition_rows


def _score_baseline(
    answers: DataFrame, comparer: ConditionComparer, measure: Measure, baseline: Baseline
) -> Iterator[BaselineRow]:
    values = comparer.values[measure.name]
    scores = np.where(np.isnan(values), np.nan, baseline.compute_values(answers).to_numpy(float))
    for condition_id, condition in enumerate(comparer.conditions):
        indices = np.flatnonzero(comparer.condition_ids == condition_id)
        score = comparer.compute_cell(condition, scores, indices, measure.scale, baseline.empty_reason)
        difference = comparer.compute_cell(
            condition, values - scores, indices, measure.scale.difference_scale, baseline.empty_reason
        )
        p, test_reason = compute_test_against_zero(difference)
        yield BaselineRow(
            condition=condition,
            strategy=baseline.name,
            difference=difference.statistics.mean,
            difference_low=difference.statistics.low,
            difference_high=difference.statistics.high,
            p=p,
            test_reason=test_reason,
            **vars(score.statistics),
        )
