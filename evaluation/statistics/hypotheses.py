"""Test the hypotheses of a study as one family, from the report's comparisons of all answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import RootModel

from annotation.config_sections.hypotheses import HypothesisConfig
from annotation.study_metadata import Facts, is_stored_study
from annotation.task_types.analysis import TaskAnalysis
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from evaluation.statistics.estimators import ALPHA, adjust_p_values
from evaluation.statistics.preferences import convert_to_contrast
from evaluation.statistics.rows import ContrastRow, HypothesisRow, PreferenceRow

type DatasetContrast = tuple[str, ContrastRow]  # With the name of its dataset.
_Hypotheses = RootModel[list[HypothesisConfig]]


def select_main_contrasts(rows: Iterable[object], analysis: TaskAnalysis) -> Iterator[ContrastRow]:
    """Yield the comparisons of all answers among `rows`, which are of the table `contrasts` or `preferences`."""
    for row in rows:
        if isinstance(row, ContrastRow) and row.subset == "all":
            yield row
        elif isinstance(row, PreferenceRow) and row.subset == "all":
            yield convert_to_contrast(row, next(measure.name for measure in analysis.measures if measure.is_preference))


def read_hypotheses(facts: Facts, datasets: list[str], contrasts: Sequence[DatasetContrast]) -> list[HypothesisConfig]:
    """Return the hypotheses in `facts`, each with its `dataset`. Only a stored study's may lack answers so far."""
    hypotheses = validate_model(_Hypotheses, facts.get("hypotheses", []), "hypotheses").root
    if is_stored_study(facts):
        return hypotheses
    compared_keys = {_get_key(*contrast) for contrast in contrasts}
    for number, hypothesis in enumerate(hypotheses, 1):
        if hypothesis.dataset is None and len(datasets) == 1:
            hypothesis.dataset = datasets[0]
        if hypothesis.key not in compared_keys:
            raise BadInput(
                f"Hypothesis {number} is none of the answers' comparisons. Check its `measure`, `a` and `b`, and give "
                "its `dataset` if there are several.",
                code="unknown_comparison",
                number=number,
            )
    return hypotheses


def _get_key(dataset: str, row: ContrastRow) -> tuple[str, str, frozenset[str]]:
    return dataset, row.measure, frozenset((row.a, row.b))


def evaluate_hypotheses(
    hypotheses: Sequence[HypothesisConfig], contrasts: Sequence[DatasetContrast]
) -> list[HypothesisRow]:
    """A hypothesis without a test still counts in Holm's adjustment, since the family was fixed in advance."""
    rows = [_build_row(hypothesis, contrasts) for hypothesis in hypotheses]
    adjusted = adjust_p_values(np.nan_to_num([row.p for row in rows], nan=1))
    for index, (row, p_adjusted) in enumerate(zip(rows, adjusted, strict=True)):
        if np.isnan(row.p):
            continue
        verdict = "undecided"
        if p_adjusted < ALPHA:
            verdict = "supported" if row.difference * row.expected > 0 else "contradicted"
        rows[index] = replace(row, p_adjusted=p_adjusted, verdict=verdict)
    return rows


def _build_row(hypothesis: HypothesisConfig, contrasts: Sequence[DatasetContrast]) -> HypothesisRow:
    contrast = ContrastRow(
        breakdown="paper",
        subset="all",
        measure=hypothesis.measure,
        a=hypothesis.a,
        b=hypothesis.b,
        reason=f"There are no answers that compare {hypothesis.a} and {hypothesis.b} in {hypothesis.measure}.",
    )
    for dataset, row in contrasts:
        if _get_key(dataset, row) == hypothesis.key:
            contrast = row if row.a == hypothesis.a else _reverse_contrast(row)
    contrast = replace(contrast, p_adjusted=np.nan)
    return HypothesisRow(**vars(contrast), dataset=hypothesis.dataset or "", expected=hypothesis.difference)


def _reverse_contrast(row: ContrastRow) -> ContrastRow:
    return replace(row, a=row.b, b=row.a, difference=0 - row.difference, low=0 - row.high, high=0 - row.low)
