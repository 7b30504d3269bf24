"""Format a report's labels and numbers, identically for every output format."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal

from evaluation.readers.columns import DEFAULT_DATASET
from evaluation.report.analysis import Report

MISSING_TEXT = "–"
_SUBSET_LABELS = {
    "all": "All",
    "high-coverage": "High coverage",
    "model-wrong": "Model wrong",
    "model-right": "Model right",
}
BREAKDOWN_LABELS = {
    "paper": "Main subsets",
    "answer": "Right and wrong answers",
    "model-right": "Model right",
    "label": "True class",
    "prediction": "Predicted class",
    "length": "Text length",
    "position": "Position in the annotator's order",
}
_SUBSET_DEFINITIONS = {
    "high-coverage": "items whose template explanation covers more than the mean",
    "model-wrong": "the prediction is not the true label",
}


def get_subset_label(report: Report, name: str) -> str:
    return (_SUBSET_LABELS | {rule.name: rule.label for rule in report.analysis.subsets}).get(name, name)


def get_column_label(report: Report, name: str) -> str:
    """Return the label of a measure, or of another column of the answers."""
    return report.measures[name].short_label if name in report.measures else name.replace("_", " ").capitalize()


def build_legend(report: Report) -> str:
    """Define the measures and the main subsets."""
    definitions = _SUBSET_DEFINITIONS | {rule.name: rule.definition for rule in report.analysis.subsets}
    names = set(report.cells["subset"].unique())
    sentences = [measure.definition for measure in report.reported_measures if measure.definition]
    sentences.append("Means are taken within each annotator first.")
    sentences += [f"{get_subset_label(report, name)}: {text}." for name, text in definitions.items() if name in names]
    return " ".join(sentences)


def capitalize_first(text: str) -> str:
    """Unlike `str.capitalize`, keep the case of the other letters."""
    return text[:1].upper() + text[1:]


def get_provenance_warning(report: Report) -> str:
    """Return the warning that every output must show for simulated or pilot answers, or "" for others."""
    if model_names := get_simulating_models(report):
        return f"Simulated answers of the language model {model_names}: they say nothing about people."
    if report.simulated:
        return "Simulated answers: they say nothing about people."
    return "Pilot answers: they are not part of the study's results." if report.facts.get("pilot") else ""


def get_simulating_models(report: Report) -> str:
    if "simulated_by" not in report.answers or report.answers.empty:
        return report.facts.get("simulated_by", "")
    return format_list([str(name) for name in report.answers["simulated_by"].dropna().unique() if name])


def get_report_title(report: Report) -> str:
    return f"Results of {name}" if (name := report.facts.get("name")) else "Results"


def get_dataset_label(report: Report, dataset: str) -> str:
    """Return `dataset`, or "" if the answers table has no dataset names."""
    return "" if dataset == DEFAULT_DATASET and (report.cells["dataset"] == dataset).all() else dataset


def format_number(value: float, decimal_places: int = 2, signed: bool = False) -> str:
    """Format `value`, rounding half up as Excel does: 3.625 becomes 3.63."""
    if not math.isfinite(value):
        return MISSING_TEXT
    rounded = Decimal(f"{value:.12f}").quantize(Decimal(10) ** -decimal_places, ROUND_HALF_UP)
    sign = ""
    if rounded < 0:
        sign = "−"
    elif signed and rounded > 0:
        sign = "+"
    return f"{sign}{abs(rounded):,}"


def format_interval(low: float, high: float, decimal_places: int = 2) -> str:
    return (
        MISSING_TEXT
        if math.isnan(low)
        else f"{format_number(low, decimal_places)} to {format_number(high, decimal_places)}"
    )


def format_p_value(p: float) -> str:
    """Format `p` with four decimal places, as in the workbook."""
    return "< 0.0001" if p < 0.0001 else format_number(p, 4)


def format_list(names: Sequence[str], max_count: int = 50) -> str:
    """Join `names` as "a, b and c". Beyond `max_count` entries, the last one is "N more"."""
    names = [*names[: max_count - 1], f"{len(names) - max_count + 1:,} more"] if len(names) > max_count else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def truncate_middle(text: str, max_length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-(max_length // 2 - 1) :]}"
