"""Normalize and validate an answers table. Each validation error has the location of its row."""

from collections.abc import Callable, Iterable, Sequence
from string import Formatter
from typing import Any

import pandas as pd
from pandas import DataFrame, Series

from annotation.task_types.measures import compute_matches
from corpus.class_labels import get_class_key
from corpus.exceptions import BadInput, ErrorDetail
from corpus.io.column_roles import normalize_column_name
from corpus.io.values import NULL_VALUES
from evaluation.readers.cells import (
    FALSE_VALUES,
    TRUE_VALUES,
    convert_to_numbers,
    convert_to_text,
    fold_column,
    fold_name,
    get_class_keys,
    get_natural_sort_key,
    get_row_location,
    map_distinct,
    parse_exclusion_reasons,
)
from evaluation.readers.columns import (
    CONTROL_CONDITION,
    DEFAULT_DATASET,
    KNOWN_COLUMNS,
    NUMERIC_COLUMNS,
    REQUIRED_COLUMNS,
    TRIAL_KEY_COLUMNS,
)
from evaluation.readers.missing_values import FORMULA_ERRORS, ObservedClasses
from evaluation.readers.task_validation import add_required_columns, list_task_rules
from evaluation.readers.tasks import resolve_analysis

# These columns identify a Tellwhy export, whose guesses are validated and whose names need no respelling.
_EXPORT_MARKER_COLUMNS = {"simulated", "high_coverage", "position"}
_PSEUDONYM_PATTERN = r"(?:A|simulated-)\d{3,}"  # The pseudonyms that a study assigns.
_PHASES = {phase + ending: phase for phase in ("pre", "post") for ending in ("", "test", "-test", "_test")}
_MAX_REPORTED_ROWS = 5  # Per validation rule.


def normalize_answers(
    table: DataFrame, classes: Sequence[str] = (), from_study: bool = False
) -> tuple[DataFrame, list[str]]:
    """Return the normalized table and notes on the dropped rows.

    The result has one spelling per name, numeric dtypes, and the columns `task`, `dataset`, `excluded` and
    `simulated`. Missing text is "" and a missing number is NaN. `from_study` means that `table` comes directly from
    the database, so that its classes are used as they are stored, and "NA" is not a null value.
    """
    normalizer = _AnswerNormalizer(table, classes)
    normalizer.convert_columns()
    if not from_study:
        normalizer.clear_null_values()
    normalizer.drop_unanswered()
    normalizer.validate_values()
    normalizer.unify_spellings(str if from_study else get_class_key)
    for rule in list_task_rules(normalizer.frame, normalizer.analysis):
        normalizer.reject_rows(rule.is_invalid, rule.code, rule.template, **rule.params)
    normalizer.drop_duplicate_rows()
    normalizer.check_single_study()
    normalizer.check_unique_answers()
    if normalizer.errors:
        raise BadInput(*normalizer.errors)
    frame = normalizer.frame.reset_index(drop=True)
    analysis = normalizer.analysis
    if analysis.response_column:
        frame["correct"] = compute_matches(frame, analysis.response_column, analysis.reference_column) / 100
    frame["task"] = frame.get("task", analysis.name)
    return frame, normalizer.notes


class _AnswerNormalizer:
    def __init__(self, table: DataFrame, classes: Sequence[str]) -> None:
        names = [normalize_column_name(str(name)) for name in table.columns]
        for index, name in enumerate(names):
            if name in names[:index]:
                if name in KNOWN_COLUMNS:
                    raise BadInput(
                        f"The answers have two columns named {name!r}.", code="duplicate_column", column=name
                    )
                names[index] = f"{name}_{index + 1}"
        table = table.set_axis(names, axis=1)
        self.analysis = resolve_analysis(table)
        self.source = add_required_columns(table, self.analysis)
        self.frame = self.source.reset_index(drop=True)
        self.is_export = (
            _EXPORT_MARKER_COLUMNS.issubset(names) and (convert_to_text(self.frame["simulated"]) != "").all()
        )
        self.classes = classes
        self.response_columns = self.filter_present_columns(*self.analysis.response_columns)
        self.class_columns = self.filter_present_columns(*self.analysis.item_class_columns)
        self.answer_columns = self.filter_present_columns(*self.analysis.answer_columns)
        self.null_values: frozenset[str] = frozenset()  # Class keys that denote a missing class.
        self.errors: list[ErrorDetail] = []
        self.notes: list[str] = []

    def filter_present_columns(self, *names: str) -> list[str]:
        return [name for name in names if name in self.frame]

    def reject_rows(self, mask: Series, code: str, template: str, **extra_columns: Any) -> None:
        """Record an error for the rows in `mask`. `template` is formatted with a row's cells and `extra_columns`."""
        rows = self.frame.assign(**extra_columns).loc[mask.index[mask.to_numpy(bool)]]
        fields = [field for _, field, _, _ in Formatter().parse(template) if field]
        for index, row in rows.head(_MAX_REPORTED_ROWS).iterrows():
            params = {field: row[field] for field in fields}
            location = get_row_location(self.source.index[index])
            self.errors.append(ErrorDetail(template.format_map(params), code, location, params))
        if (omitted_count := len(rows) - _MAX_REPORTED_ROWS) > 0:
            message = f"The same error occurs in {omitted_count:,} more rows."
            self.errors.append(ErrorDetail(message, code, params={"omitted_count": omitted_count}))

    def drop_rows(self, rows: Series, note: str) -> None:
        if rows.any():
            self.notes.append(f"{note}: {rows.sum():,}.")
            self.frame = self.frame[~rows].copy()

    def convert_columns(self) -> None:
        frame = self.frame
        choice_columns = [measure.name for measure in self.analysis.measures if measure.choices]
        text_columns = (*REQUIRED_COLUMNS, *self.class_columns, *self.analysis.columns, *choice_columns)
        for name in self.filter_present_columns(*text_columns, "dataset", "phase"):
            frame[name] = convert_to_text(frame[name])
        for name in self.filter_present_columns("text", "explanation"):
            frame[name] = frame[name].astype(object).fillna("").astype(str)
        measure_columns = [measure.name for measure in self.analysis.numeric_measures]
        for name in self.filter_present_columns(*NUMERIC_COLUMNS, *measure_columns):
            frame[name] = convert_to_numbers(self.source, name).to_numpy()
        if "dataset" not in frame or (frame["dataset"] == "").all():
            frame["dataset"] = DEFAULT_DATASET
        frame["excluded"] = parse_exclusion_reasons(frame["excluded"]) if "excluded" in frame else ""
        frame["simulated"] = frame.get("simulated", False)
        for name in self.filter_present_columns("simulated", "high_coverage"):
            words = fold_column(convert_to_text(frame[name]))
            self.reject_rows(
                ~words.isin(TRUE_VALUES | FALSE_VALUES | NULL_VALUES),
                "invalid_boolean",
                f"{name} is {{{name}!r}}, which is neither yes nor no.",
            )
            frame[name] = words.isin(TRUE_VALUES)

    def collect_classes(self, rows: DataFrame) -> ObservedClasses:
        prediction_columns = [name for name in self.class_columns if name != "label"]
        predicted, true, guessed = (
            set().union(*(_collect_class_keys(rows.get(name)) for name in names))
            for names in (prediction_columns, ["label"], self.response_columns)
        )
        return ObservedClasses(predicted, true, guessed, set(map(get_class_key, self.classes)))

    def clear_null_values(self) -> None:
        frame, classes = self.frame, self.collect_classes(self.frame)
        self.null_values = classes.get_null_values(self.is_export)
        columns = self.filter_present_columns("label", *self.response_columns)
        if self.is_export:
            if null_words := self.null_values & (classes.labelled | classes.guessed):
                self.notes.append(
                    f"Labels and guesses of {_format_names(null_words).upper()} are blank, unless named with --class."
                )
            null_exclusions = self.null_values & _collect_class_keys(self.source.get("excluded"))
            if null_words or null_exclusions:  # The export was re-saved by R.
                columns += [name for name in frame if name.startswith(("explanation", "data_", "question_"))]
        for name in frame[columns].select_dtypes(exclude=float):
            frame[name] = frame[name].mask(get_class_keys(convert_to_text(frame[name])).isin(self.null_values), "")

    def drop_unanswered(self) -> None:
        cells = self.frame[self.answer_columns]
        self.drop_rows((cells.isna() | (cells == "")).all(axis=1), "Rows left out because they hold no answer")

    def validate_values(self) -> None:
        frame = self.frame
        item_columns = [name for name in self.analysis.required_columns if name not in self.answer_columns]
        for name in ("dataset", *REQUIRED_COLUMNS, *item_columns):
            self.reject_rows(frame[name] == "", f"blank_{name}", f"the {name} is blank.")
            if name in self.class_columns:
                template = f"the {name} is {{{name}!r}}, which stands for a blank. Fill it in, or name it with --class."
                self.reject_rows(get_class_keys(frame[name]).isin(self.null_values), f"null_{name}", template)
        for name in () if self.is_export else self.class_columns:
            self.reject_rows(
                fold_column(frame[name]).isin(FORMULA_ERRORS),
                "formula_error",
                f"the {name} is {{{name}}}, so its formula has failed.",
            )
        if "seconds" in frame:
            self.reject_rows(frame["seconds"] < 0, "negative_seconds", "seconds must not be negative, got {seconds:g}.")
        if "phase" in frame:
            phases = map_distinct(frame["phase"], lambda cell: _PHASES.get(fold_name(cell)))
            has_pretest = (phases == "pre").any()
            is_blank = fold_column(frame["phase"]).isin(NULL_VALUES)
            template = "the phase is {phase!r}, which is neither pre nor post. Map the values, or rename the column."
            self.reject_rows(phases.isna() & (has_pretest | ~is_blank), "invalid_phase", template)
            if has_pretest:
                frame["phase"] = phases

    def unify_spellings(self, get_key: Callable[[str], str]) -> None:
        """Classes are equal if `get_key` gives the same key."""
        frame = self.frame
        if not self.is_export:
            pair_columns = self.analysis.columns if self.analysis.compares_pairs else ()
            condition_columns = self.filter_present_columns("condition", *pair_columns)
            for names, preferred in ((["dataset"], []), (condition_columns, [CONTROL_CONDITION])):
                spellings = _choose_spellings(pd.concat([frame[name] for name in names]), preferred, fold_name)
                for name in names:
                    frame[name] = _apply_spellings(frame[name], spellings, fold_name)
        if "prediction" not in frame:
            return
        for _, rows in frame[["dataset", *self.class_columns, *self.response_columns]].groupby("dataset"):
            spellings = _choose_spellings(pd.concat([rows[name] for name in self.class_columns]), self.classes, get_key)
            for name in (*self.class_columns, *self.response_columns):
                frame.loc[rows.index, name] = _apply_spellings(rows[name], spellings, get_key)
            for name in self.response_columns:
                is_unknown = ~map_distinct(rows[name], get_key).isin({"", *spellings})
                self.report_unknown_classes(rows[name], is_unknown, spellings.values())
            if not self.is_export:
                self.check_label_encoding(rows)
        predictions = frame[["dataset", "item", "prediction"]].drop_duplicates()
        if inconsistent_items := predictions.loc[predictions.duplicated(["dataset", "item"]), "item"].unique().tolist():
            self.notes.append(
                f"Items whose prediction differs between rows, "
                f"such as {inconsistent_items[0]}: {len(inconsistent_items):,}."
            )

    def report_unknown_classes(self, responses: Series, is_unknown: Series, classes: Iterable[str]) -> None:
        name = responses.name
        if not self.is_export:
            advice = "Correct it, blank it, or name its class."
            template = f"the {name} {{{name}!r}} is none of the classes ({{known}}). {advice}"
            self.reject_rows(is_unknown, f"unknown_{name}", template, known=_format_names(classes))
        elif is_unknown.any():
            unknown_names = ", ".join(sorted(set(responses[is_unknown]), key=get_natural_sort_key))
            self.notes.append(f"Guesses of a class that no item has ({unknown_names}), so wrong: {is_unknown.sum():,}.")

    def check_label_encoding(self, rows: DataFrame) -> None:
        """Reject labels such as 0 and 1 beside named predictions, which would make every prediction wrong."""
        item_count = self.frame["item"][rows.index].nunique()
        if not self.errors and self.collect_classes(rows).has_label_encoding_mismatch(item_count):
            params = {"predictions": _format_names(rows["prediction"]), "labels": _format_names(rows["label"])}
            message = (
                "the predictions ({predictions}) and the labels ({labels}) share no class. Use the same names for "
                "both or, if the model is really always wrong, name the labels' classes with --class."
            ).format_map(params)
            location = get_row_location(self.source.index[rows.index[0]])
            self.errors.append(ErrorDetail(message, "label_encoding_mismatch", location, params))

    def drop_duplicate_rows(self) -> None:
        is_duplicate = self.frame.duplicated(
            self.filter_present_columns(*TRIAL_KEY_COLUMNS, "prediction", *self.answer_columns, "excluded")
        )
        self.drop_rows(is_duplicate, "Rows left out because they repeat another")

    def check_single_study(self) -> None:
        """Detect pooled exports of two studies, whose pseudonyms collide: an annotator has one trial per position.

        Two exports of the same study can differ in `excluded`, which is therefore ignored.
        """
        if self.errors or not (self.is_export and "words" in self.frame):
            return
        trials = self.frame.drop_duplicates(self.filter_present_columns(*TRIAL_KEY_COLUMNS, *self.answer_columns))
        has_pseudonym = trials["annotator"].str.fullmatch(_PSEUDONYM_PATTERN)
        is_duplicate = trials.duplicated(["annotator", "position"]) & has_pseudonym
        template = "{annotator} has a second answer at position {position:g}, so these seem to be two studies. Analyse "
        self.reject_rows(
            is_duplicate,
            "multiple_studies",
            template + "each by itself, or rename the annotators of one, such as to wave2-{annotator}.",
        )

    def check_unique_answers(self) -> None:
        frame, key_columns = self.frame, self.filter_present_columns(*TRIAL_KEY_COLUMNS)
        is_duplicate = frame.duplicated(key_columns)
        if self.errors or not is_duplicate.any():
            return
        trial_groups = frame.index.to_series().groupby([frame[name] for name in key_columns], dropna=False)
        first_indices = trial_groups.transform("min")[is_duplicate].head(_MAX_REPORTED_ROWS)
        first_locations = first_indices.map(lambda index: get_row_location(self.source.index[index]))
        template = (
            "{annotator} has another answer for item {item} in {condition} ({other}). "
            "Remove one, or give each its position."
        )
        self.reject_rows(is_duplicate, "conflicting_answers", template, other=first_locations)


def _collect_class_keys(column: Series | None) -> set[str]:
    return set() if column is None else set(map(get_class_key, convert_to_text(column).unique())) - {""}


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names) - {""}, key=get_natural_sort_key)[:20])


def _choose_spellings(names: Series, preferred: Sequence[str], get_key: Callable[[str], str]) -> dict[str, str]:
    """Map each name's key to its spelling in `preferred`, or else to its most frequent spelling."""
    counts = names.value_counts().to_dict()
    return {
        get_key(name): name for name in reversed([*preferred, *sorted(counts, key=lambda name: (-counts[name], name))])
    }


def _apply_spellings(names: Series, spellings: dict[str, str], get_key: Callable[[str], str]) -> Series:
    return map_distinct(names, lambda name: spellings.get(get_key(name), name))
