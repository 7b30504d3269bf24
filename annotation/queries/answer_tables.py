"""A study's answers and annotators as data frames. They hold pseudonyms, and no identities."""

import json
from functools import cache
from typing import Any, TypedDict

import orjson
import pandas as pd
from django.db.models import QuerySet
from django.db.models.functions import Cast

from annotation.models import ActivityCounts, Answer, Item, Screen, Study
from annotation.queries.answer_rows import TRIAL_ROLES, AnswerRow, cast_to_text, query_answer_rows, query_trial_answers
from annotation.queries.progress import AnnotatorProgress, compute_progress
from annotation.task_types.base import ScreenRole

PHASE_BY_ROLE = {ScreenRole.PRETEST.value: "pre", ScreenRole.TRIAL.value: "post"}
PAIR_FIELDS = ["other_condition", "other_explanation"]


class ReportTables(TypedDict):
    """The keys are the parameter names of `tellwhy.analyze`."""

    answers: pd.DataFrame
    questionnaire: pd.DataFrame
    own_answers: pd.DataFrame
    annotators: pd.DataFrame


def build_answer_table(study: Study, pilot: bool = False) -> pd.DataFrame:
    """One row for each answered trial, including those of excluded annotators, without practice or attention checks."""
    return _join_trial_answers(study, *_load_trials_and_annotators(study, pilot))


def build_report_tables(study: Study, pilot: bool = False) -> ReportTables:
    """All inputs of a report, for one consistent set of annotators."""
    trials, annotators = _load_trials_and_annotators(study, pilot)
    page_answers = _build_page_answer_table(study, annotators, pilot)
    has_condition = page_answers["condition"] != ""
    questionnaire = page_answers[has_condition].drop(columns="when").rename(columns={"text": "statement"})
    return ReportTables(
        answers=_join_trial_answers(study, trials, annotators),
        questionnaire=questionnaire.astype({"value": int}).reset_index(drop=True),
        own_answers=page_answers[~has_condition].drop(columns="condition").reset_index(drop=True),
        annotators=annotators.reset_index(drop=True),
    )


def build_stimulus_table(study: Study) -> pd.DataFrame:
    """The frozen content of each item in each condition."""
    screens = study.screens.filter(role__in=[*TRIAL_ROLES, ScreenRole.TEACHING]).order_by("item", "condition")
    table = _query_frame(
        screens,
        dataset="item__dataset__name",
        item="item__instance__key",
        condition="condition",
        text="item__instance__text",
        explanation="explanation",
        html="html",
        other_condition="other_condition",
        other_explanation="other_explanation",
    )
    # An item's pretest and trial screens have the same content.
    table = table.drop_duplicates(["dataset", "item", "condition", "other_condition"], ignore_index=True)
    return table if study.config.task_type.analysis.compares_pairs else table.drop(columns=PAIR_FIELDS)


def _query_frame(queryset: QuerySet, **fields: str | Cast) -> pd.DataFrame:
    """`fields` maps column names to field lookups."""
    return pd.DataFrame(list(queryset.values_list(*fields.values())), columns=list(fields))


def _get_answers(study: Study, pilot: bool) -> QuerySet[Answer]:
    return Answer.objects.filter(annotator__study=study, annotator__pilot=pilot)


def _load_trials_and_annotators(study: Study, pilot: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trial answers, and the annotators' progress indexed by their id."""
    # Query annotators first: one who finishes between the two queries must not count as finished with answers missing.
    annotators = {annotator.pk: annotator for annotator in study.annotators.filter(pilot=pilot).select_related("slot")}
    trials = [answer for answer in query_trial_answers(_get_answers(study, pilot)) if answer.annotator_id in annotators]
    durations = ((trial.annotator_id, trial.seconds) for trial in trials)
    progress = pd.DataFrame(
        compute_progress(study, list(annotators.values()), durations),
        index=pd.Index(list(annotators), dtype=int),
        columns=AnnotatorProgress._fields,
    )
    column_types = {"median_seconds": float, **dict.fromkeys(ActivityCounts._fields, "Int64")}
    return pd.DataFrame(trials, columns=AnswerRow._fields), progress.astype(column_types)


def _build_item_table(study: Study) -> pd.DataFrame:
    """The trial items indexed by id. Each extra key of an instance becomes a `data_` column."""
    items = _query_frame(
        study.items.filter(role=Item.Role.TRIAL),
        pk="pk",
        item="instance__key",
        dataset="dataset__name",
        coverage="coverage",
        words="instance__length",
        extra=cast_to_text("instance__extra"),
        prediction="instance__prediction",
        label="instance__label",
        text="instance__text",
    ).set_index("pk")
    items["label"] = items["label"].fillna("")
    items["coverage"] = items["coverage"].astype(float)
    items["high_coverage"] = items["coverage"] > items.groupby("dataset")["coverage"].transform("mean")
    extra_rows = list(map(cache(_parse_extra_columns), items.pop("extra")))
    return items.join(pd.DataFrame(extra_rows, index=items.index, dtype=object).fillna("").sort_index(axis=1))


def _parse_extra_columns(extra_json: str) -> dict[str, str]:
    return {f"data_{key}": _format_cell(value) for key, value in json.loads(extra_json).items()}


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _join_trial_answers(study: Study, trials: pd.DataFrame, annotators: pd.DataFrame) -> pd.DataFrame:
    config, items = study.config, _build_item_table(study)
    task = config.task_type
    screens = _query_frame(
        study.screens.filter(role__in=TRIAL_ROLES),
        pk="pk",
        item_id="item",
        condition="condition",
        explanation="explanation",
        role="role",
        other_condition="other_condition",
        other_explanation="other_explanation",
    ).set_index("pk")
    screens = screens.join(items, on="item_id")
    methods = _query_methods(study)
    screens["explanation_method"] = [methods[key] for key in zip(screens["dataset"], screens["condition"], strict=True)]
    task_columns = _add_task_columns(study, screens, methods)
    table = trials.join(screens, on="screen_id")
    table = table.join(annotators[["annotator", "excluded"]], on="annotator_id")

    custom_columns = {question.name: f"question_{question.name}" for question in config.questions.during}
    values = pd.DataFrame(list(table["answer_values"]), columns=[*task.question_names, *custom_columns], dtype=object)
    table = table.join(values.rename(columns=custom_columns))
    integer_columns = [
        measure.name for measure in task.analysis.numeric_measures if measure.name in task.question_names
    ]
    table = table.astype({"seconds": float, **dict.fromkeys(integer_columns, "Int64")})
    table["position"] = table.groupby("annotator_id").cumcount() + 1
    table["simulated"] = study.simulated
    table["phase"] = table["role"].map(PHASE_BY_ROLE)

    columns = ["annotator", "item", "condition", "prediction", *task_columns, *task.response_names, "dataset", "label"]
    columns += [*task.ratings, "coverage", "high_coverage", "text", "words", "explanation", "seconds", "position"]
    if config.count_activity and not study.simulated:
        table = table.astype(dict.fromkeys(ActivityCounts._fields, "Int64"))
        columns += ActivityCounts._fields
    if config.design == "learn-then-test":
        columns.append("phase")
    columns += ["excluded", "simulated", *custom_columns.values(), *items.filter(regex="^data_")]
    table = table[[*columns, "explanation_method"]].assign(task=task.name)
    if study.simulated_by:
        table["simulated_by"] = study.simulated_by
    if config.retest == "same":
        table["retest"] = config.retest
    if ranges := config.questions.measure_ranges:
        table["own_measures"] = orjson.dumps(ranges).decode()
    return table


def _add_task_columns(study: Study, screens: pd.DataFrame, methods: dict[tuple[str, str], str]) -> list[str]:
    """Add the columns that describe a pair or an item in the study's task, and return their names."""
    task = study.config.task_type
    columns = []
    if task.analysis.compares_pairs:
        other_keys = zip(screens["dataset"], screens["other_condition"], strict=True)
        screens["other_explanation_method"] = [methods[key] for key in other_keys]
        screens["left_condition"] = screens["condition"]
        columns += [*PAIR_FIELDS, "other_explanation_method", "left_condition"]
    if task.item_columns:
        items = study.items.filter(role=Item.Role.TRIAL).select_related("instance")
        instances = {item.pk: item.instance.instance for item in items}
        for column, get_value in task.item_columns.items():
            screens[column] = [get_value(instances[item_id]) for item_id in screens["item_id"]]
    return [*columns, *task.item_columns]


def _query_methods(study: Study) -> dict[tuple[str, str], str]:
    """The method of each condition, by dataset and condition name."""
    rows = study.conditions.values_list("dataset__name", "name", "explanations__method")
    return {(dataset, name): method for dataset, name, method in rows}


def _label_questionnaire_conditions(study: Study) -> dict[int, str]:
    """The condition of each questionnaire screen by its id, as "name (method)" if the name has several methods."""
    methods = _query_methods(study)
    screens = study.screens.filter(role=ScreenRole.QUESTIONNAIRE).exclude(condition="")
    labels = {}
    for screen_id, dataset, name in screens.values_list("pk", "item__dataset__name", "condition"):
        is_ambiguous = len({method for (_, other), method in methods.items() if other == name}) > 1
        labels[screen_id] = f"{name} ({methods[dataset, name]})" if is_ambiguous else name
    return labels


def _build_page_answer_table(study: Study, annotators: pd.DataFrame, pilot: bool) -> pd.DataFrame:
    """One row for each question answered outside the trials. Only questionnaire statements have a condition."""
    roles = [ScreenRole.PAGE, ScreenRole.QUESTIONNAIRE]
    screens: dict[int, Screen] = study.screens.filter(role__in=roles).defer("html").in_bulk()
    pseudonyms, exclusions = annotators["annotator"].to_dict(), annotators["excluded"].to_dict()
    conditions = _label_questionnaire_conditions(study)
    rows = []
    for annotator_id, screen_id, _, values, *_ in query_answer_rows(_get_answers(study, pilot), roles):
        if annotator_id not in pseudonyms:
            continue
        screen, pseudonym, exclusion = screens[screen_id], pseudonyms[annotator_id], exclusions[annotator_id]
        when = "before" if screen.role == ScreenRole.PAGE else "after"
        for question in screen.questions:
            name = question["name"]
            if name in values:
                rows.append(
                    (pseudonym, conditions.get(screen_id, ""), when, name, question["text"], values[name], exclusion)
                )
    return pd.DataFrame(rows, columns=["annotator", "condition", "when", "question", "text", "value", "excluded"])
