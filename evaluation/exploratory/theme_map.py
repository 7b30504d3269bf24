"""The exploratory views of a stored study, and its trees coloured by accuracy."""

from bisect import bisect
from itertools import pairwise
from typing import Any

import numpy as np
from pandas import DataFrame

from annotation.models import Study
from evaluation.exploratory.error_classifier import fit_error_classifiers
from evaluation.exploratory.permutation_tests import select_included_guesses
from evaluation.exploratory.tables import build_exploratory_views
from evaluation.exploratory.themes import find_themes
from verbalizers.trees.cache import get_or_fit_forest
from verbalizers.trees.construction import build_trees
from verbalizers.trees.forest import Forest
from verbalizers.trees.mindmap import serialize_forest, serialize_tree

SHADE_OFFSETS = (-15, -5, 5, 15)  # Colour thresholds, in percentage points from the dataset's accuracy.


def build_study_views(study: Study, answers: DataFrame) -> dict[str, DataFrame]:
    return build_exploratory_views(answers, lambda name: _get_dataset_forest(study, name))


def _get_dataset_forest(study: Study, name: str) -> Forest:
    return get_or_fit_forest(study.conditions.filter(dataset__name=name).select_related("dataset")[0].dataset)


def build_theme_map(study: Study, answers: DataFrame, dataset: str) -> dict[str, Any]:
    """Return the JSON for mindmap.js: the Themes trees, then those of each significant error classifier."""
    forest, answers = _get_dataset_forest(study, dataset), answers[answers["dataset"] == dataset]
    trees = serialize_forest(forest)
    words = [word for tree in trees for word in tree["words"]]
    for word in words:
        word["shade"] = "shade-none"
    thresholds = np.add(SHADE_OFFSETS, round(100 * select_included_guesses(answers)["correct"].mean())).tolist()
    for theme in find_themes(answers, forest):
        has_accuracy = not np.isnan(theme.accuracy)
        remark = f"{theme.accuracy:.0f}% right guesses on {len(theme.items)} items" if has_accuracy else "too few items"
        for node in theme.branch.nodes if theme.branch else []:
            words[node]["remark"] = f"Theme {theme.name}: {remark}."
            if has_accuracy:
                words[node]["shade"] = f"shade-{bisect(thresholds, min(theme.accuracy, 99.9))}"
    bounds = np.clip([0, *thresholds, 100], 0, 100).tolist()
    legend = [
        (f"shade-{shade}", f"{low} to {high}% right")
        for shade, (low, high) in enumerate(pairwise(bounds))
        if low < high
    ]
    maps = [{"title": "Themes, by accuracy", "trees": trees, "legend": [*legend, ("shade-none", "too few items")]}]
    for classifier in fit_error_classifiers(answers):
        if svm := classifier.svm:
            classifier_trees = [serialize_tree(svm, tree) for tree in build_trees(svm)]
            maps.append({"title": f"Where people fail: {classifier.condition}", "trees": classifier_trees})
    return {"maps": maps}
