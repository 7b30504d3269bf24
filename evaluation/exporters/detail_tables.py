"""Format the tables of a report that describe its answers, as `text_tables` does those that compare conditions."""

from evaluation.exporters.text_tables import (
    CONDITION_COLUMN,
    INTERVAL_COLUMN,
    TextTable,
    build_text_table,
    make_number_formatter,
    make_text_formatter,
)
from evaluation.report.analysis import Report
from evaluation.report.formatting import (
    capitalize_first,
    format_interval,
    format_number,
    format_p_value,
    get_column_label,
    truncate_middle,
)


def build_baselines_table(report: Report) -> TextTable:
    labels = {baseline.name: capitalize_first(baseline.label) for baseline in report.analysis.baselines}
    table = build_text_table(
        report,
        "Baselines",
        "What each would have scored on the same trials, and how far the annotators were above it.",
        report.baselines,
        CONDITION_COLUMN | {"Baseline": lambda row: labels[row["strategy"]]},
        {"Accuracy (%)": make_number_formatter("mean", 2)}
        | INTERVAL_COLUMN
        | {
            "Annotators' lead": lambda row: format_number(row["difference"], signed=True),
            "Its interval": lambda row: format_interval(row["difference_low"], row["difference_high"]),
            "Adjusted p": lambda row: format_p_value(row["p_adjusted"]),
        },
    )
    table.notes = list(dict.fromkeys(filter(None, [*table.notes, *report.baselines["test_reason"]])))
    return table


def build_confusion_table(report: Report) -> TextTable:
    columns = (report.analysis.reference_column, report.analysis.response_column)
    return build_text_table(
        report,
        "Answers by class",
        "What annotators answered, for each class that was the right answer.",
        report.confusion,
        CONDITION_COLUMN | {get_column_label(report, column): make_text_formatter(column) for column in columns},
        {"Answers": make_number_formatter("count"), "Of this class (%)": make_number_formatter("percent", 1)},
    )


def build_timing_table(report: Report) -> TextTable:
    return build_text_table(
        report,
        "Time for a trial",
        "In seconds.",
        report.timing,
        CONDITION_COLUMN,
        {
            "Median": make_number_formatter("median_seconds", 1),
            "Middle half": lambda row: format_interval(row["lower_quartile"], row["upper_quartile"], 1),
            "Answers": make_number_formatter("n"),
        },
    )


def build_annotators_table(report: Report) -> TextTable:
    values = {}
    if response := report.analysis.response_column:
        for measure in report.analysis.measures:
            if measure.has_baselines or (measure.is_pretest and measure in report.reported_measures):
                values[f"{measure.short_label} (%)"] = make_number_formatter(measure.name, 1)
        values["Agrees with others (%)"] = make_number_formatter("agreement", 1)
        values[f"Commonest {response} (%)"] = make_number_formatter("same_guess", 1)
    for measure in report.reported_measures:
        if measure.is_column:
            values[measure.short_label] = make_number_formatter(measure.name, 2)
    return build_text_table(
        report,
        "Annotators",
        "Someone who clicks through is fast, agrees little with the others, or keeps to one answer.",
        report.annotators,
        {"Annotator": make_text_formatter("annotator"), "Excluded": make_text_formatter("excluded")},
        {
            "Trials": make_number_formatter("trials"),
            "Failed checks": make_number_formatter("failed_checks"),
            "Median seconds": make_number_formatter("median_seconds", 1),
            **values,
        },
    )


def build_custom_questions_table(report: Report) -> TextTable:
    return build_text_table(
        report,
        "Your own questions",
        "How often each answer was given.",
        report.own_questions,
        {"Question": lambda row: truncate_middle(row["text"] or row["question"], 120)}
        | CONDITION_COLUMN
        | {"Answer": make_text_formatter("value")},
        {"Count": make_number_formatter("count"), "Share (%)": make_number_formatter("percent", 1)},
    )
