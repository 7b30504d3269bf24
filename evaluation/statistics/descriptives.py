"""The descriptive tables of a report. Each function takes answers from `encode_answers`."""

from collections.abc import Iterator, Sequence

import pandas as pd
from pandas import DataFrame

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import Measure
from evaluation.readers.cells import get_natural_sort_key
from evaluation.statistics.rows import ConfusionRow, HardestItemRow, RatingCountRow, TimingRow

HARDEST_ITEM_COUNT = 20  # Items in each dataset.


def count_ratings(answers: DataFrame, condition: str, measure: Measure) -> Iterator[RatingCountRow]:
    counts = measure.compute_values(answers).value_counts()
    if counts.empty:
        return
    for rating in measure.scale.points:
        count = counts.get(rating, 0)
        percent = 100 * count / counts.sum()
        yield RatingCountRow(condition=condition, measure=measure.name, rating=rating, count=count, percent=percent)


def count_confusions(answers: DataFrame, condition: str, analysis: TaskAnalysis) -> Iterator[ConfusionRow]:
    """Yield only the pairs of right answer and response that occur, since there can be hundreds of classes."""
    counts = answers[[analysis.reference_column, analysis.response_column]][answers["_response"].notna()].value_counts()
    totals = counts.groupby(level=0).sum().to_dict()
    for (reference, response), count in sorted(
        counts.items(), key=lambda pair: tuple(map(get_natural_sort_key, pair[0]))
    ):
        percent = 100 * count / totals[reference]
        yield ConfusionRow(condition=condition, reference=reference, response=response, count=count, percent=percent)


def compute_timing(answers: DataFrame, condition: str) -> Iterator[TimingRow]:
    """Yield the quartiles of `seconds`, which unlike the mean are robust to idle time."""
    if "seconds" in answers and (count := answers["seconds"].count()):
        lower, median, upper = answers["seconds"].quantile([0.25, 0.5, 0.75])
        yield TimingRow(condition=condition, median_seconds=median, lower_quartile=lower, upper_quartile=upper, n=count)


def find_hardest_items(answers: DataFrame, conditions: list[str]) -> list[HardestItemRow]:
    """Return a row per condition for the items with the lowest accuracy. Ties go to the item with more guesses."""
    items = answers.groupby("_item")["correct"].agg(["mean", "count"]).query("mean < 1")
    items = items.sort_values(["mean", "count", "_item"], ascending=[True, False, True]).head(HARDEST_ITEM_COUNT)
    selected = answers[answers["_item"].isin(items.index)]
    item_columns = selected.reindex(columns=["item", "prediction", "label", "text", "explanation"]).replace("", None)
    item_columns["text"] = item_columns.groupby("item")["text"].transform("first")
    keys = [selected["_item"], selected["condition"]]
    rows = item_columns.groupby(keys).first().join(selected["correct"].groupby(keys).agg(accuracy="mean", n="count"))
    rows = rows.reindex(pd.MultiIndex.from_product([items.index, conditions], names=rows.index.names))
    rows = rows.dropna(subset="n").reset_index()
    rows = rows.assign(accuracy=100 * rows["accuracy"], item_accuracy=100 * rows["_item"].map(items["mean"]))
    return [HardestItemRow(**record) for record in rows.drop(columns="_item").to_dict("records")]


def summarize_annotators(answers: DataFrame, progress: DataFrame | None, measures: Sequence[Measure]) -> DataFrame:
    """Return the table `annotators`. `progress` is a study's annotator table, which includes those without answers."""
    is_included = (answers["excluded"] == "") & answers["_response"].notna()
    trial_keys = [answers["_unit"], answers["_pre"]]
    other_guess_counts = is_included.groupby(trial_keys).transform("sum") - is_included
    matching_guess_counts = is_included.groupby([*trial_keys, answers["_response"]]).transform("sum") - is_included
    values = DataFrame(
        {"agreement": 100 * matching_guess_counts / other_guess_counts.where(other_guess_counts > 0)}, dtype=float
    )
    for measure in measures:
        if measure.is_computable(answers) and not measure.is_gain:
            trial_values = measure.compute_values(answers)
            values[measure.name] = trial_values.where(answers["_pre"] == measure.is_pretest)
    by_annotator = values.groupby(answers["annotator"])
    table = by_annotator.mean()
    seconds = answers.reindex(columns=["seconds"])["seconds"].groupby(answers["annotator"])
    table = table.assign(trials=by_annotator.size(), median_seconds=seconds.median())
    guess_counts = answers.groupby(["annotator", "dataset", "_response"]).size()
    modal_counts = guess_counts.groupby(level=["annotator", "dataset"]).max().groupby(level="annotator").sum()
    table["same_guess"] = 100 * modal_counts / guess_counts.groupby(level="annotator").sum()
    reasons = answers.loc[answers["excluded"] != "", ["annotator", "excluded"]].drop_duplicates()
    table["excluded"] = reasons.sort_values("excluded").groupby("annotator")["excluded"].agg("; ".join)
    if progress is not None and len(progress):
        table = table.combine_first(progress.set_index("annotator"))
    return table.loc[sorted(table.index, key=get_natural_sort_key)].rename_axis("annotator").reset_index()
