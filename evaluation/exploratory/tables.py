"""The two exploratory views of a study, Themes and Where people fail, as tables for `Report.views`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from pandas import DataFrame

from corpus.exceptions import BadInput
from evaluation.exploratory.error_classifier import fit_error_classifiers
from evaluation.exploratory.permutation_tests import SIGNIFICANCE_LEVEL, select_included_guesses
from evaluation.exploratory.themes import MIN_ITEMS, compute_theme_cells, find_themes
from evaluation.readers.cells import get_natural_sort_key
from evaluation.readers.tasks import resolve_analysis
from evaluation.report.schema import TableSchema
from verbalizers.trees.forest import Forest

THEME_MODEL_VIEW, THEMES_VIEW, THEME_CELLS_VIEW, ERROR_CLASSIFIER_VIEW = (
    "Themes model",
    "Themes",
    "Themes by condition",
    "Where people fail",
)

_COMMON_COLUMNS = {
    "dataset": "The dataset. Each is analysed by itself.",
    "status": "Always exploratory: a lead for the next study, not a finding of this one.",
}
_THEME = {"theme": "A branch of the feature trees, named after the words that weigh most in its items."}
_CONDITION = {"condition": "The way in which the explanation was shown, or all for every condition together."}
_ITEMS = {"items": "The number of items with a guess that counts."}
_REASON = {"reason": "Why a value in this row is missing."}

VIEW_SCHEMAS = {
    THEME_MODEL_VIEW: TableSchema(
        "Exploratory. How well the SVM behind the themes repeats the model's predictions, over the whole dataset.",
        {
            **_COMMON_COLUMNS,
            "svm_agreement": "The percentage of held-out texts for which the SVM gives the model's prediction.",
            "baseline": "The same for always giving the commonest prediction.",
            "held_out_texts": "The number of those texts.",
            **_REASON,
        },
    ),
    THEMES_VIEW: TableSchema(
        "Exploratory. Each item belongs to the branch of the feature trees that weighs most in its text.",
        {
            **_COMMON_COLUMNS,
            **_THEME,
            "towards": "The prediction that the branch's words speak for.",
            **_ITEMS,
            "accuracy": f"The percentage of right guesses in all conditions, if there are {MIN_ITEMS} items or more.",
            "p_shuffled": "The share of shuffles of the items in which some theme looks this hard.",
            "hard": f"Whether p_shuffled is at most {SIGNIFICANCE_LEVEL}.",
            "finding": "The same in words.",
            "words": "The branch's words that weigh most in the items.",
        },
    ),
    THEME_CELLS_VIEW: TableSchema(
        "Exploratory. The main results for the items of each theme.",
        {
            **_COMMON_COLUMNS,
            **_THEME,
            **_CONDITION,
            **_ITEMS,
            "n": "The number of guesses.",
            "accuracy": "The percentage of right guesses, as the mean of the annotators' own means.",
            "low": "The lower end of its 95% interval.",
            "high": "The upper end of its 95% interval.",
            "helpfulness": "The mean rating of helpfulness, from 1 to 7.",
            "ease": "The mean rating of ease, from 1 to 7.",
            "kappa": "Fleiss' kappa of the guesses.",
            **_REASON,
        },
    ),
    ERROR_CLASSIFIER_VIEW: TableSchema(
        "Exploratory. Whether an SVM can tell from an unseen item's words that people will guess wrong.",
        {
            **_COMMON_COLUMNS,
            **_CONDITION,
            **_ITEMS,
            "auc": "The chance that the SVM ranks a wrong guess above a right one, on held-out items. 0.5 is chance.",
            "p_shuffled": "The share of shuffles of the items that validate as well, adjusted for the conditions.",
            "better_than_chance": f"Whether p_shuffled is at most {SIGNIFICANCE_LEVEL} and auc is above 0.5.",
            "finding": "The same in words.",
            "words_when_wrong": "The strongest words that go with wrong guesses, if the SVM is better than chance.",
            "words_when_right": "Those that go with right guesses.",
        },
    ),
}


def build_exploratory_views(
    answers: DataFrame, forest_of: Callable[[str], Forest] | None = None
) -> dict[str, DataFrame]:
    """Build the views for `Report.answers`, which must have the column `text`.

    `forest_of` returns the Themes SVM for a dataset name. By default the SVM is fitted to the answered items.
    """
    if "text" not in answers:
        raise BadInput(
            "Themes are found in the items' texts, and the answers have no column `text`.",
            code="missing_columns",
            columns=["text"],
        )
    rows = defaultdict(list)
    for dataset, dataset_answers in sorted(answers.groupby("dataset"), key=lambda pair: get_natural_sort_key(pair[0])):
        for name, row in _generate_rows(dataset, dataset_answers, forest_of):
            rows[name].append({"dataset": dataset, "status": "exploratory", **row})
    return {
        name: DataFrame(rows[name], columns=list(view.columns)) for name, view in VIEW_SCHEMAS.items() if rows[name]
    }


def _generate_rows(
    dataset: str, answers: DataFrame, forest_of: Callable[[str], Forest] | None
) -> Iterator[tuple[str, Any]]:
    if not resolve_analysis(answers).response_column:
        yield THEME_MODEL_VIEW, {"reason": "Themes need answers that are right or wrong, and this task has none."}
        return
    if select_included_guesses(answers).empty:
        yield THEME_MODEL_VIEW, {"reason": "There is no guess that counts yet."}
        return
    yield from ((ERROR_CLASSIFIER_VIEW, classifier.to_row()) for classifier in fit_error_classifiers(answers))
    try:
        items = answers.groupby("item")[["text", "prediction"]].first()
        forest = forest_of(dataset) if forest_of else Forest.fit(items.itertuples(index=False))
    except BadInput as error:
        yield THEME_MODEL_VIEW, {"reason": f"There are no themes. {error}"}
        return
    fit = forest.agreement
    statistics = {"svm_agreement": 100 * fit.accuracy, "baseline": 100 * fit.baseline, "held_out_texts": fit.texts}
    yield THEME_MODEL_VIEW, statistics | {"reason": ""}
    themes = find_themes(answers, forest)
    yield from ((THEMES_VIEW, theme.to_row()) for theme in themes)
    yield from ((THEME_CELLS_VIEW, row) for row in compute_theme_cells(answers, themes))
