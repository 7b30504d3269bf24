"""Item difficulty, and its null distribution under permutation of the items."""

from collections.abc import Iterator

import numpy as np
from pandas import DataFrame, Series

from evaluation.statistics.estimators import (
    FloatValues,
)

SIGNIFICANCE_LEVEL = 0.025  # Per exploratory view, so that the family-wise error rate of both is 5%.
PERMUTATION_COUNT = 1999
MAX_BATCH_ELEMENTS = 1_000_000
ALL_CONDITIONS = "all"


def select_included_guesses(answers: DataFrame) -> DataFrame:
    """Return one dataset's included guesses, with `residual`: `correct` centred by annotator and by condition."""
    included = answers[(answers["excluded"] == "") & (answers.get("phase", "") != "pre") & answers["correct"].notna()]
    residual = included["correct"] - included.groupby("annotator")["correct"].transform("mean")
    return included.assign(residual=residual - residual.groupby(included["condition"]).transform("mean"))


def compute_item_residuals(guesses: DataFrame) -> Series:
    """Return each item's mean residual, centred on 0. A negative value indicates a difficult item."""
    means = guesses.groupby("item")["residual"].mean()
    return (means - means.mean()).round(12)


def generate_permutations(values: FloatValues) -> Iterator[FloatValues]:
    """Yield batches of permutations of `values`, one per row.

    Whole items are permuted, because the answers to one item are correlated whatever its words.
    """
    rng, batch_size = np.random.default_rng(1), max(1, MAX_BATCH_ELEMENTS // len(values))
    for start in range(0, PERMUTATION_COUNT, batch_size):
        yield rng.permuted(np.tile(values, (min(batch_size, PERMUTATION_COUNT - start), 1)), axis=1)


def compute_p_value(observed: float, null_distribution: FloatValues) -> float:
    return float(1 + np.sum(null_distribution >= observed - 1e-9)) / (1 + len(null_distribution))
