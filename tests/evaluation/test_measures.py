import subprocess
import sys

import pytest

from annotation.task_types.measures import PERCENT_SCALE, Measure
from annotation.task_types.registry import get_task_analysis
from evaluation.readers.normalization import normalize_answers
from evaluation.statistics.comparisons import ConditionComparer
from evaluation.statistics.encoding import encode_answers
from evaluation.statistics.subsets import build_full_subset


@pytest.mark.integration
def test_measures_module_loads_neither_django_nor_pandas():
    code = "import sys, annotation.task_types.measures; print({'django', 'pandas'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_comparer_estimates_new_measure_without_its_nan_trials(answers):
    def compute_values(table):
        return 100.0 * (table["guess"] == table["prediction"]).where(table["prediction"] != table["label"])

    measure = Measure("followed", "Followed (%)", PERCENT_SCALE, ("label",), compute_values, "Following", "following")
    encoded = encode_answers(normalize_answers(answers)[0], get_task_analysis())
    model_errors = answers[answers["prediction"] != answers["label"]]
    expected = 100 * (model_errors["guess"] == model_errors["prediction"]).groupby(model_errors["condition"]).mean()

    cells, contrasts = ConditionComparer(encoded, [measure]).compare_means(build_full_subset(encoded))

    assert {cell.condition: cell.mean for cell in cells} == pytest.approx(expected.to_dict())
    assert {(cell.measure, cell.n) for cell in cells} == {("followed", 18)}
    assert [row.difference for row in contrasts] == pytest.approx(
        [expected[row.a] - expected[row.b] for row in contrasts]
    )
