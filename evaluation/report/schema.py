"""The schema of each table of a report: its columns in order, with their descriptions. `tables` adds a task's."""

from typing import NamedTuple


class TableSchema(NamedTuple):
    description: str
    columns: dict[str, str]


_DATASET = {"dataset": "The dataset. Each is analysed by itself."}
_SUBSET = {
    "breakdown": "The kind of subset: paper (the main ones), answer, model-right, label, prediction, length, position, "
    "or a column of the dataset.",
    "subset": "Which answers count. high-coverage: items whose template covers more than the mean. model-wrong: the "
    "prediction is not the true label.",
}
_CONDITION = {"condition": "The way in which the explanation was shown."}
_MEASURE = {"measure": "What was measured."}
_RATING = {"measure": "The rating."}
_MEAN = {"mean": "The mean of the annotators' own means, so that each annotator counts alike."}
_INTERVAL = {"low": "The lower end of the 95% interval.", "high": "The upper end of the 95% interval."}
_N = {"n": "The number of answers."}
_REASON = {"reason": "Why a value in this row is missing."}
_PAIR = {"a": "The first condition.", "b": "The condition that it is compared with."}
_P = {
    "p": "The two-sided p-value, allowing for both annotators and items.",
    "p_adjusted": "The p-value after Holm's adjustment for all pairs in this dataset, subset and measure.",
}
_COUNT = {"count": "The number of such answers."}
_ITEM = {
    "prediction": "The class that the model predicted.",
    "label": "The true class.",
    "text": "The text that was classified.",
    "explanation": "The words of the explanation that was shown. A picture has none.",
}

_CELLS = {
    **_DATASET,
    **_SUBSET,
    **_CONDITION,
    **_MEASURE,
    **_MEAN,
    "pooled_mean": "The mean over all answers, in which annotators with more answers count more.",
    **_INTERVAL,
    "pooled_low": "The lower end of the 95% interval of pooled_mean.",
    "pooled_high": "The upper end of the 95% interval of pooled_mean.",
    **_N,
    "annotators": "The number of annotators who gave them.",
    "items": "The number of items that they are about.",
    **_REASON,
}
_CONTRASTS = {
    **_DATASET,
    **_SUBSET,
    **_MEASURE,
    **_PAIR,
    "difference": "The mean of a minus the mean of b.",
    **_INTERVAL,
    "standard_error": "Of the difference, clustered on both annotators and items.",
    "df": "The degrees of freedom of the t test.",
    **_P,
    **_REASON,
}

TABLE_SCHEMAS = {
    "hypotheses": TableSchema(
        "The comparisons that were stated in advance. All others are exploratory.",
        {
            **_CONTRASTS,
            "p_adjusted": "The p-value after Holm's adjustment for the hypotheses alone.",
            "expected": "The difference that the hypothesis expects.",
            "verdict": "supported or contradicted if p_adjusted is below 0.05, by the sign. Else undecided.",
        },
    ),
    "cells": TableSchema("The mean of each measure in each condition and subset.", _CELLS),
    "agreement": TableSchema(
        "How far annotators agree on an item in one condition.",
        {
            **_DATASET,
            "condition": "The way in which the explanation was shown, or all for every condition together.",
            "measure": "The question that was answered.",
            "statistic": "fleiss_kappa and krippendorff_alpha (ordinal for ratings) are 1 for full agreement and 0 for "
            "chance. raw_agreement is the percentage of pairs of annotators with the same answer.",
            "value": "The statistic's value.",
            **_INTERVAL,
            "units": "The number of items in one condition that have two annotators or more.",
            **_REASON,
        },
    ),
    "contrasts": TableSchema("Every pair of conditions compared, with the gains over the control first.", _CONTRASTS),
    "preferences": TableSchema(
        "Each pair of conditions that was shown side by side, whichever way round.",
        {
            **_DATASET,
            "subset": _SUBSET["subset"],
            **_PAIR,
            "mean": "The mean of the annotators' own mean preferences, from -2 to 2. Above 0 prefers a.",
            **_INTERVAL,
            **_P,
            "win": "The percentage of answers that prefer a.",
            "tie": "The percentage that prefer neither.",
            "loss": "The percentage that prefer b.",
            **_N,
            **_REASON,
        },
    ),
    "side_bias": TableSchema(
        "How far annotators prefer a side, whatever it shows.",
        {
            **_DATASET,
            "mean": "The mean preference for the left side, from -2 to 2.",
            **_INTERVAL,
            "p": _P["p"],
            **_N,
            **_REASON,
        },
    ),
    "baselines": TableSchema(
        "The accuracy that needs no explanation, on the same trials.",
        {
            **_DATASET,
            **_CONDITION,
            "strategy": "The baseline.",
            "mean": "The accuracy in percent that this would have scored.",
            **_INTERVAL,
            **_N,
            **_REASON,
            "difference": "The annotators' accuracy minus the baseline's, in points.",
            "difference_low": "The lower end of its 95% interval.",
            "difference_high": "The upper end of its 95% interval.",
            "p": _P["p"],
            "p_adjusted": "The p-value after Holm's adjustment for all conditions in this dataset and baseline.",
            "test_reason": "Why there is no p-value.",
        },
    ),
    "ratings": TableSchema(
        "How often each rating was given.",
        {
            **_DATASET,
            **_CONDITION,
            **_RATING,
            "rating": "A point of the scale.",
            **_COUNT,
            "percent": "Their share of the condition's ratings.",
        },
    ),
    "ordinal": TableSchema(
        "Ratings compared by their order alone, without taking the scale's steps as equal.",
        {
            **_DATASET,
            **_RATING,
            **_PAIR,
            "superiority": "The chance that a rating of a is above one of b, with ties as half. 0.5 is no difference.",
            **_INTERVAL,
            **_P,
            **_REASON,
        },
    ),
    "confusion": TableSchema(
        "What annotators answered for each right answer.",
        {
            **_DATASET,
            **_CONDITION,
            "reference": "The right answer.",
            "response": "The annotator's answer.",
            **_COUNT,
            "percent": "Their share of the answers with this right answer in this condition.",
        },
    ),
    "timing": TableSchema(
        "The time that a trial took.",
        {
            **_DATASET,
            **_CONDITION,
            "median_seconds": "Half of the trials took no longer.",
            "lower_quartile": "A quarter of the trials took no more seconds.",
            "upper_quartile": "Three quarters of the trials took no more seconds.",
            **_N,
        },
    ),
    "annotators": TableSchema(
        "Each annotator's work, whether excluded or not.",
        {
            "annotator": "The annotator's pseudonym.",
            "state": "How far they got.",
            "trials": "The number of trials that they answered.",
            "planned": "The number of trials that they were given.",
            "failed_checks": "The number of attention checks that they failed.",
            "median_seconds": "Their median time for a trial.",
            "agreement": "The percentage of other, included annotators who gave the same answer on the same trials.",
            "same_guess": "The percentage of their answers that went to their commonest class.",
            "excluded": "Why answers of theirs are left out of the results.",
        },
    ),
    "hardest": TableSchema(
        "The items that were answered right least often, with what was shown in each condition.",
        {
            **_DATASET,
            "item": "The item's id in its dataset.",
            "item_accuracy": "The percentage of right answers for the item, over all conditions.",
            **_CONDITION,
            "accuracy": "The percentage of right answers for the item in this condition.",
            **_N,
            **_ITEM,
        },
    ),
    "questionnaire": TableSchema(
        "The closing questionnaire, from 1 (strongly disagree) to 5 (strongly agree).",
        {
            "question": "The statement's short name.",
            "statement": "What annotators were asked to rate.",
            **_CONDITION,
            **_MEAN,
            **_INTERVAL,
            **_N,
            **{f"count_{value}": f"The number of annotators who chose {value}." for value in range(1, 6)},
            **_REASON,
        },
    ),
    "own_questions": TableSchema(
        "The answers to the researcher's own questions, counted.",
        {
            "when": "before, during or after the trials.",
            "question": "The question's short name.",
            "text": "What annotators were asked.",
            "condition": "The trial's condition, for a question during the trials.",
            "value": "An answer.",
            **_COUNT,
            "percent": "Their share of the answers to the question.",
        },
    ),
    "cells_with_excluded": TableSchema("The main means again, with the excluded answers put back.", _CELLS),
    "contrasts_with_excluded": TableSchema(
        "The main comparisons again, with the excluded answers put back.", _CONTRASTS
    ),
}

ANSWERS_SCHEMA = TableSchema(
    "One row for each trial that was answered.",
    {
        "annotator": "The annotator's pseudonym.",
        "item": "The item's id in its dataset.",
        **_CONDITION,
        "correct": "1 where the answer is right, and 0 where it is not.",
        "task": "The kind of trial.",
        "explanation_method": "The condition's method. A condition whose method is none is a control.",
        "other_explanation_method": "The method of other_condition.",
        "own_measures": "The further columns that are measures, each with its range or its two choices.",
        "retest": "same if the test repeats the pre-test's items, which pairs the gain by item.",
        **_DATASET,
        **_ITEM,
        "coverage": "The share of the item's positive scores that its template explanation cites.",
        "high_coverage": "Whether that is above the mean of the study's items.",
        "words": "The length of the text in words.",
        "seconds": "The time that the trial took.",
        "position": "The trial's place in the annotator's order, from 1.",
        "phase": "pre or post: before or after learning from examples.",
        "excluded": "Why the answer is left out of the results.",
        "simulated": "Whether the answer was simulated, and not given by a person.",
        "simulated_by": "The language model that gave a simulated answer.",
    },
)
