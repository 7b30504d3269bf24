"""Format a report's secondary tables as text, for the results pages and LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pandas import DataFrame

from evaluation.readers.cells import sort_conditions
from evaluation.report.analysis import Report
from evaluation.report.formatting import (
    MISSING_TEXT,
    format_interval,
    format_number,
    format_p_value,
    get_column_label,
    get_simulating_models,
    get_subset_label,
)
from evaluation.report.hypothesis_findings import EXPLORATORY_NOTE


@dataclass
class TextTable:
    """A table of strings. The first `label_count` columns identify a row, and the others hold numbers."""

    title: str
    description: str
    headers: list[str]
    rows: list[list[str]]
    label_count: int
    notes: list[str] = field(default_factory=list)

    def split_rows(self) -> list[tuple[list[str], list[str]]]:
        """Return each row as (labels, values). Leading labels that repeat those of the previous row are blank."""
        split_rows = []
        for previous, row in pairwise([[], *self.rows]):
            labels = ["" if row[:end] == previous[:end] else row[end - 1] for end in range(1, self.label_count)]
            split_rows.append(([*labels, row[self.label_count - 1]], row[self.label_count :]))
        return split_rows


Record = dict[str, Any]  # A row of a report's DataFrame.
ColumnFormatters = dict[str, Callable[[Record], str]]


def build_text_table(
    report: Report, title: str, description: str, frame: DataFrame, labels: ColumnFormatters, values: ColumnFormatters
) -> TextTable:
    if "dataset" in frame and len(report.conditions) > 1:
        labels = {"Dataset": make_text_formatter("dataset")} | labels
    columns = [*labels.values(), *values.values()]
    rows = [[format_cell(row) for format_cell in columns] for row in frame.to_dict("records")]
    return TextTable(title, description, [*labels, *values], rows, len(labels), _collect_reasons(frame))


def _collect_reasons(frame: DataFrame) -> list[str]:
    return [reason for reason in dict.fromkeys(frame.get("reason", ())) if reason]


def make_text_formatter(column: str) -> Callable[[Record], str]:
    return lambda row: str(row[column])


def make_number_formatter(column: str, decimal_places: int = 0) -> Callable[[Record], str]:
    return lambda row: format_number(row[column], decimal_places)


CONDITION_COLUMN: ColumnFormatters = {"Condition": make_text_formatter("condition")}
_PAIR: ColumnFormatters = {"Comparison": lambda row: f"{row['a']} − {row['b']}"}
INTERVAL_COLUMN: ColumnFormatters = {"95% interval": lambda row: format_interval(row["low"], row["high"])}
_P: ColumnFormatters = {
    "p": lambda row: format_p_value(row["p"]),
    "Adjusted p": lambda row: format_p_value(row["p_adjusted"]),
}


def _make_measure_column(report: Report) -> ColumnFormatters:
    return {"Measure": lambda row: get_column_label(report, row["measure"])}


def build_hypotheses_table(report: Report) -> TextTable:
    table = build_text_table(
        report,
        "Hypotheses",
        f"Holm's adjustment covers the hypotheses alone. {EXPLORATORY_NOTE}",
        report.hypotheses.assign(number=range(1, len(report.hypotheses) + 1)),
        {"Hypothesis": lambda row: f"H{row['number']}: {row['verdict']}"} | _make_measure_column(report) | _PAIR,
        {"Expected": lambda row: format_number(row["expected"], signed=True)}
        | {"Difference": lambda row: format_number(row["difference"], signed=True)}
        | INTERVAL_COLUMN
        | _P,
    )
    table.notes += report.facts.get("changes", [])
    return table


def build_preferences_table(report: Report, breakdown: str | None = None) -> TextTable:
    """Return the preferences for all answers or, given `breakdown`, for each of its subsets."""
    names = report.cells.loc[report.cells["breakdown"] == breakdown, "subset"] if breakdown else ["all"]
    subset: ColumnFormatters = {"Subset": lambda row: get_subset_label(report, row["subset"])} if breakdown else {}
    return build_text_table(
        report,
        "Preferences",
        "A mean above 0 prefers the first of the pair. Holm's adjustment covers all pairs.",
        report.preferences[report.preferences["subset"].isin(names)],
        subset | {"Pair": lambda row: f"{row['a']} vs {row['b']}"},
        {"Mean": lambda row: format_number(row["mean"], signed=True)}
        | INTERVAL_COLUMN
        | _P
        | {f"{name.capitalize()} (%)": make_number_formatter(name, 1) for name in ("win", "tie", "loss")}
        | {"Answers": make_number_formatter("n")},
    )


def build_side_bias_table(report: Report) -> TextTable:
    return build_text_table(
        report,
        "Bias towards a side",
        "The mean preference for a side, whatever it showed.",
        report.side_bias,
        {"Side": lambda row: "Left"},
        {"Mean": lambda row: format_number(row["mean"], signed=True)} | INTERVAL_COLUMN | {"p": _P["p"]},
    )


def build_means_table(report: Report) -> TextTable:
    return build_text_table(
        report,
        "Means with their intervals",
        "Of all answers. The intervals allow for both annotators and items.",
        _sort_by_measure(report, report.cells.query("subset == 'all' and n > 0")),
        _make_measure_column(report) | CONDITION_COLUMN,
        {"Mean": make_number_formatter("mean", 2)}
        | INTERVAL_COLUMN
        | {"Answers": make_number_formatter("n"), "Annotators": make_number_formatter("annotators")},
    )


def build_model_comparison_table(report: Report, model_report: Report) -> TextTable:
    """Set the means of `model_report`, a language model's rehearsal, beside those of the people in `report`."""
    keys = ["dataset", "subset", "measure", "condition"]
    merged = report.cells.merge(model_report.cells, on=keys, suffixes=("", "_model"))
    return build_text_table(
        report,
        f"People and {get_simulating_models(model_report)}",
        "The model's answers are simulated, and say nothing about people.",
        _sort_by_measure(report, merged.query("subset == 'all' and n + n_model > 0")),
        _make_measure_column(report) | CONDITION_COLUMN,
        {"People": make_number_formatter("mean", 2)}
        | INTERVAL_COLUMN
        | {
            "Answers": make_number_formatter("n"),
            "Model (simulated)": make_number_formatter("mean_model", 2),
            "Its 95% interval": lambda row: format_interval(row["low_model"], row["high_model"]),
            "Its answers": make_number_formatter("n_model"),
        },
    )


def build_comparisons_table(report: Report, breakdown: str | None = None) -> TextTable:
    """Return the contrasts for all answers or, given `breakdown`, for each of its subsets."""
    column, value = ("breakdown", breakdown) if breakdown else ("subset", "all")
    subset: ColumnFormatters = {"Subset": lambda row: get_subset_label(report, row["subset"])} if breakdown else {}
    return build_text_table(
        report,
        "Exploratory differences between conditions" if len(report.hypotheses) else "Differences between conditions",
        "Errors are clustered on annotators and items. Holm's adjustment covers the pairs of one measure.",
        report.contrasts[report.contrasts[column] == value],
        subset | _make_measure_column(report) | _PAIR,
        {"Difference": lambda row: format_number(row["difference"], signed=True)} | INTERVAL_COLUMN | _P,
    )


def build_ordinal_table(report: Report) -> TextTable:
    return build_text_table(
        report,
        "Ratings compared by their order",
        "The chance that a rating of the first condition is above one of the second. 0.5 is no difference.",
        report.ordinal,
        _make_measure_column(report) | {"Comparison": lambda row: f"{row['a']} over {row['b']}"},
        {"Chance": make_number_formatter("superiority", 2)} | INTERVAL_COLUMN | _P,
    )


def build_agreement_table(report: Report, measures: Sequence[str] | None = None) -> TextTable:
    """`measures` holds names of the answers' columns. The default is all of them."""
    if measures is None:
        measures = report.analysis.answer_columns
    rows = report.agreement[report.agreement["measure"].isin(measures)]
    merged: dict[tuple, Record] = {}
    for row in rows.to_dict("records"):
        decimal_places = 1 if row["statistic"] == "raw_agreement" else 3
        interval = format_interval(row["low"], row["high"], min(decimal_places, 2))
        suffix = "" if interval == MISSING_TEXT else f" ({interval})"
        merged_row = merged.setdefault(
            (row["dataset"], row["measure"], row["condition"]), row | {"fleiss_kappa": MISSING_TEXT}
        )
        merged_row[row["statistic"]] = format_number(row["value"], decimal_places) + suffix
    order = {name: index for index, name in enumerate([*report.conditions, *measures])}
    table = build_text_table(
        report,
        "Agreement between annotators",
        "For one item in one condition, with 95% intervals. κ and α are 1 for full agreement and 0 for chance.",
        DataFrame(sorted(merged.values(), key=lambda row: (order[row["dataset"]], order[row["measure"]]))),
        (_make_measure_column(report) if len(measures) > 1 else {}) | CONDITION_COLUMN,
        ({"Fleiss' κ": make_text_formatter("fleiss_kappa")} if (rows["statistic"] == "fleiss_kappa").any() else {})
        | {
            "Krippendorff's α": make_text_formatter("krippendorff_alpha"),
            "Same answer (%)": make_text_formatter("raw_agreement"),
        },
    )
    table.notes = _collect_reasons(rows)
    return table


def pivot_statement_means(report: Report) -> DataFrame:
    """Table 1 of Feldhus et al.: a row for each statement, and a column for each condition."""
    rows = report.questionnaire
    means = rows.pivot(index=["question", "statement"], columns="condition", values="mean")
    order = list(dict.fromkeys(zip(rows["question"], rows["statement"], strict=True)))
    return means.loc[order, sort_conditions(rows["condition"])].droplevel("question")


def build_questionnaire_table(report: Report) -> TextTable:
    means = pivot_statement_means(report)
    rows = [[statement, *map(format_number, values)] for statement, *values in means.itertuples(name=None)]
    description = "Mean agreement, from 1 (strongly disagree) to 5 (strongly agree)."
    notes = ["A dash marks a statement that was not rated for that condition."] if means.isna().any(axis=None) else []
    return TextTable("Closing questionnaire", description, ["Statement", *means.columns], rows, 1, notes)


def build_exclusions_table(report: Report) -> TextTable:
    keys = ["dataset", "subset", "measure", "condition"]
    merged = report.cells_with_excluded.merge(report.cells, on=keys, suffixes=("_with", "")).query("n_with > 0")
    return build_text_table(
        report,
        "Means with and without exclusions",
        "The main results leave the excluded answers out.",
        _sort_by_measure(report, merged),
        _make_measure_column(report) | CONDITION_COLUMN,
        {"Without them": make_number_formatter("mean", 2), "Answers": make_number_formatter("n")}
        | {"With them": make_number_formatter("mean_with", 2), "Answers with them": make_number_formatter("n_with")},
    )


def build_excluded_comparisons_table(report: Report) -> TextTable:
    keys = ["dataset", "subset", "measure", "a", "b"]
    merged = report.contrasts_with_excluded.merge(report.contrasts, how="left", on=keys, suffixes=("_with", ""))
    return build_text_table(
        report,
        "Differences with and without exclusions",
        "A conclusion that holds in only one of the two rests on who was excluded.",
        merged.fillna({"reason": ""}),
        _make_measure_column(report) | _PAIR,
        {
            "Without them": lambda row: format_number(row["difference"], signed=True),
            "Adjusted p": _P["Adjusted p"],
            "With them": lambda row: format_number(row["difference_with"], signed=True),
            "Adjusted p with them": lambda row: format_p_value(row["p_adjusted_with"]),
        },
    )


def _sort_by_measure(report: Report, rows: DataFrame) -> DataFrame:
    orders = {"dataset": list(report.conditions), "measure": list(report.measures)}
    return rows.sort_values(list(orders), key=lambda column: column.map(orders[column.name].index), kind="stable")
