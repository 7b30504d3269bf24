"""A study's results per theme, which is a branch of the feature trees that describe the model's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from pandas import DataFrame, Series

from evaluation.exploratory.permutation_tests import (
    ALL_CONDITIONS,
    SIGNIFICANCE_LEVEL,
    compute_item_residuals,
    compute_p_value,
    generate_permutations,
    select_included_guesses,
)
from evaluation.readers.tasks import resolve_analysis
from evaluation.report.analysis import summarize_groups
from evaluation.statistics.estimators import FloatValues, IntArray
from verbalizers.trees.branches import Branch, assign_branches
from verbalizers.trees.forest import Forest

MIN_ITEMS = 5
NAME_WORD_COUNT, LISTED_WORD_COUNT = 3, 10
NO_THEME = "No theme"
TOO_FEW_ITEMS_REASON = f"Too few items: a theme needs {MIN_ITEMS}."


class ThemeRow(TypedDict):
    theme: str
    towards: str
    items: int
    accuracy: float
    p_shuffled: float
    hard: bool
    finding: str
    words: str


@dataclass(frozen=True, eq=False)
class Theme:
    name: str
    branch: Branch | None  # None for the items without a word of any branch.
    items: list[str]  # Only items with an included guess.
    accuracy: float = np.nan  # In percent, over all guesses in all conditions.
    p_shuffled: float = np.nan

    @property
    def is_hard(self) -> bool:
        return self.p_shuffled <= SIGNIFICANCE_LEVEL

    def to_row(self) -> ThemeRow:
        finding = "Harder than the other items." if self.is_hard else "Not clearly harder than the other items."
        if np.isnan(self.p_shuffled):
            finding = (
                TOO_FEW_ITEMS_REASON if len(self.items) < MIN_ITEMS else "There are no other items to compare it with."
            )
        return {
            "theme": self.name,
            "towards": self.branch.tree.name if self.branch else "",
            "items": len(self.items),
            "accuracy": self.accuracy,
            "p_shuffled": self.p_shuffled,
            "hard": self.is_hard,
            "finding": finding,
            "words": ", ".join(self.branch.words[:LISTED_WORD_COUNT]) if self.branch else "",
        }


def find_themes(answers: DataFrame, forest: Forest) -> list[Theme]:
    """Return the themes of one dataset's answers. Branches depend only on the items' texts, never on the guesses."""
    texts = answers.groupby("item")["text"].first()
    branches, branch_indices = assign_branches(forest, texts.tolist())
    included = select_included_guesses(answers)
    residuals = compute_item_residuals(included)
    groups = Series(branch_indices % (len(branches) + 1), texts.index)[residuals.index].to_numpy()
    p_values = _compute_difficulty_p_values(residuals.to_numpy(), groups, len(branches) + 1)
    names = [f"{number}. {', '.join(branch.words[:NAME_WORD_COUNT])}" for number, branch in enumerate(branches, 1)]
    themes = []
    for group, (name, branch) in enumerate([*zip(names, branches, strict=True), (NO_THEME, None)]):
        items = residuals.index[groups == group].tolist()
        accuracy = 100 * included["correct"][included["item"].isin(items)].mean() if len(items) >= MIN_ITEMS else np.nan
        if branch or items:
            themes.append(Theme(name, branch, items, accuracy, p_values[group]))
    return themes


def _compute_difficulty_p_values(residuals: FloatValues, groups: IntArray, group_count: int) -> FloatValues:
    """Return each group's p-value for being difficult, adjusted with Westfall and Young's max-T method."""
    sizes, p_values = np.bincount(groups, minlength=group_count), np.full(group_count, np.nan)
    tested = np.flatnonzero((sizes >= MIN_ITEMS) & (sizes < len(groups)))
    if len(tested):
        contrasts = np.where(groups[:, None] == tested, -1.0, 0.0) / np.sqrt(
            sizes[tested] * (1 - sizes[tested] / len(groups))
        )
        null_distribution = np.concatenate(
            [(batch @ contrasts).max(axis=1) for batch in generate_permutations(residuals)]
        )
        p_values[tested] = [compute_p_value(observed, null_distribution) for observed in residuals @ contrasts]
    return p_values


def compute_theme_cells(answers: DataFrame, themes: list[Theme]) -> Iterator[dict[str, Any]]:
    """Yield accuracy, a key per rating, and Fleiss' kappa for each theme and condition, as for any report subset."""
    masks = {theme.name: answers["item"].isin(theme.items) for theme in themes if len(theme.items) >= MIN_ITEMS}
    summary, analysis = summarize_groups(answers, masks), resolve_analysis(answers)
    accuracy_name = next(measure.name for measure in analysis.measures if measure.has_baselines)
    rating_names = [measure.name for measure in analysis.measures if measure.requires_explanation]
    cells = {(row["subset"], row["condition"], row["measure"]): row for row in summary.cells.to_dict("records")}
    kappas = summary.agreement[summary.agreement["statistic"] == "fleiss_kappa"].drop_duplicates(
        ["subset", "condition"]
    )
    kappa_rows = {(row["subset"], row["condition"]): row for row in kappas.to_dict("records")}
    for theme in themes:
        if theme.name not in masks:
            yield {
                "theme": theme.name,
                "condition": ALL_CONDITIONS,
                "items": len(theme.items),
                "reason": TOO_FEW_ITEMS_REASON,
            }
            continue
        for condition in summary.cells["condition"].unique():
            accuracy, kappa = cells[theme.name, condition, accuracy_name], kappa_rows[theme.name, condition]
            ratings = {
                name: cells[key]["mean"] for name in rating_names if (key := (theme.name, condition, name)) in cells
            }
            yield {
                "theme": theme.name,
                "condition": condition,
                **{name: accuracy[name] for name in ("items", "n", "low", "high")},
                "accuracy": accuracy["mean"],
                **ratings,
                "kappa": kappa["value"],
                "reason": " ".join(filter(None, [accuracy["reason"], kappa["reason"]])),
            }
