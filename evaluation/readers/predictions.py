"""Join a table or a dataset of predictions to answers, by item."""

from pathlib import Path

import pandas as pd
from pandas import DataFrame, Series

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io.column_roles import ReadOptions, normalize_column_name
from corpus.io.record_files import RecordFile
from corpus.io.values import NULL_VALUES
from corpus.metadata import read_meta
from corpus.readers.dataset_reader import read_instances
from corpus.readers.sources import has_attributions, open_dataset_file
from evaluation.readers.cells import convert_to_text, fold_column, get_class_keys, get_row_location
from evaluation.readers.column_mapping import convert_numeric_columns, read_sheet, require_sheet_columns
from evaluation.readers.columns import NUMERIC_COLUMNS, RATING_COLUMNS, RESPONSE_COLUMNS

_ANSWER_LEVEL_COLUMNS = {
    "annotator",
    "condition",
    *RESPONSE_COLUMNS,
    *RATING_COLUMNS,
    "seconds",
    "position",
    "phase",
    "excluded",
    "explanation",
}


def join_predictions(answers: DataFrame, path: Path, options: ReadOptions) -> DataFrame:
    """Fill blanks in `answers` from the item table at `path`. A contradicting prediction or label is an error."""
    items = _read_predictions(path, options)
    joined = _look_up_items(answers, items, path)
    if "dataset" in answers and "dataset" not in items:
        _check_unambiguous_item_ids(answers[joined["prediction"].notna()], set(items["item"]), path)
    sheet_values = answers.get("prediction", Series("", answers.index))
    responses = answers.filter(RESPONSE_COLUMNS)
    is_answered = responses.empty or (responses != "").any(axis=1)
    is_missing = (sheet_values == "") & (joined["prediction"].fillna("") == "") & is_answered
    errors = [
        ErrorDetail(
            f"{path.name} has no prediction for item {item!r}.",
            "missing_prediction",
            get_row_location(row),
            {"item": item},
        )
        for row, item in answers["item"][is_missing].items()
    ]
    class_names = {"none", *get_class_keys(items["prediction"])}  # A predicted value is never a null value.
    null_values = (NULL_VALUES - class_names) | {""}
    for name in (name for name in ("prediction", "label") if name in answers and name in joined):
        sheet_values, joined_values = (get_class_keys(table[name].fillna("")) for table in (answers, joined))
        answers[name] = answers[name].mask(sheet_values.isin(null_values) & ~joined_values.isin(null_values), "")
        is_conflicting = (
            ~sheet_values.isin(null_values) & ~joined_values.isin(null_values) & (sheet_values != joined_values)
        )
        errors += [
            ErrorDetail(
                f"{path.name} has another {name} for item {item!r}.",
                f"conflicting_{name}",
                get_row_location(row),
                {"item": item},
            )
            for row, item in answers["item"][is_conflicting].items()
        ]
    if errors:
        raise BadInput(*errors)
    for name, cells in joined.items():
        existing = answers.get(name, cells)
        answers[name] = existing.mask(
            existing.isna() | (existing == ""), cells if name in NUMERIC_COLUMNS else cells.fillna("")
        )
    return answers


def _read_predictions(path: Path, options: ReadOptions) -> DataFrame:
    meta = read_meta(path, options)
    file = open_dataset_file(path, meta)
    if isinstance(file, RecordFile) and has_attributions(file):
        instances, _ = read_instances(path, meta)
        rows = [
            {"item": instance.id, "prediction": instance.prediction, "label": instance.label, "text": instance.text}
            | {
                f"data_{normalize_column_name(key)}": value
                for key, value in instance.extra.items()
                if not isinstance(value, list | dict)
            }
            for instance in instances
        ]
        return DataFrame(rows, dtype=object).apply(convert_to_text)
    table = read_sheet(path, {}, options)
    require_sheet_columns(table, ["item", "prediction"], "predictions.")
    return convert_numeric_columns(table.drop(columns=list(_ANSWER_LEVEL_COLUMNS), errors="ignore"))


def _look_up_items(answers: DataFrame, items: DataFrame, path: Path) -> DataFrame:
    """Return the row of `items` for each answer, or NaN if there is none."""
    key_columns = ["dataset", "item"] if "dataset" in items and "dataset" in answers else ["item"]

    def build_keys(table: DataFrame) -> pd.Index:
        return pd.MultiIndex.from_arrays([table["item"], *(fold_column(table[name]) for name in key_columns[:-1])])

    classes = get_class_keys(items["prediction"]).to_numpy()
    is_conflicting = (
        build_keys(items).duplicated()
        & ~pd.MultiIndex.from_arrays([build_keys(items).to_flat_index(), classes]).duplicated()
    )
    if is_conflicting.any():
        raise BadInput(
            *(
                ErrorDetail(
                    f"item {item} has a second prediction.",
                    "duplicate_prediction",
                    Location(path.name, "row", row),
                    {"item": item},
                )
                for row, item in items["item"][is_conflicting].items()
            )
        )
    distinct_items = items.drop(columns=key_columns).set_axis(build_keys(items))[~build_keys(items).duplicated()]
    return distinct_items.reindex(build_keys(answers)).set_axis(answers.index)


def _check_unambiguous_item_ids(answers: DataFrame, predicted_ids: set[str], path: Path) -> None:
    """Reject predictions without a `dataset` column if their item ids could belong to several datasets."""
    ids = answers["item"]
    # If the table has unanswered items, it may cover a single dataset whose numeric ids overlap another's.
    # The datasets' ids must then differ in more than their digits, as "imdb-7" and "news-8" do.
    if predicted_ids - set(ids):
        ids = ids.str.replace(r"\d+", "0", regex=True)
    datasets = fold_column(answers["dataset"]).replace("", None)
    is_ambiguous = (datasets.groupby(ids.to_numpy()).transform("nunique") > 1) & datasets.notna()
    if is_ambiguous.any():
        raise BadInput(
            f"{path.name} does not say which dataset its items are of, and its ids fit several "
            f"({', '.join(sorted(set(answers['dataset'][is_ambiguous])))}). "
            "Give the predictions as a table with a column "
            "dataset.",
            code="ambiguous_item_ids",
            datasets=sorted(set(answers["dataset"][is_ambiguous])),
        )
