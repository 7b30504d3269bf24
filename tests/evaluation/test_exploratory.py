import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from benchmarks import trees as benchmark
from evaluation.exploratory import error_classifier
from evaluation.exploratory.tables import (
    ERROR_CLASSIFIER_VIEW,
    THEME_CELLS_VIEW,
    THEME_MODEL_VIEW,
    THEMES_VIEW,
    VIEW_SCHEMAS,
    build_exploratory_views,
)
from evaluation.exploratory.themes import TOO_FEW_ITEMS_REASON, find_themes
from evaluation.report.analysis import analyze

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def news():
    return benchmark.load_news()


def simulate_news_answers(news, size=80, accuracy=30, **columns):
    table = benchmark.simulate_answers(news[0], benchmark.Scenario("latin-square", size, 3, accuracy), 1)
    other = np.where(table["prediction"] == "sport", "world", "sport")
    guess = table["prediction"].where(table.pop("correct") == 1, other)
    return table.assign(guess=guess, helpfulness=np.arange(len(table)) % 7 + 1).assign(**columns)


def build_views(table, forest=None):
    return build_exploratory_views(analyze(table).answers, forest and (lambda name: forest))


def test_both_views_detect_planted_theme(news):
    rates = benchmark.compute_rates(*news, benchmark.Scenario("latin-square", 160, 3, 40), range(10))
    assert rates["themes find"] >= 80 and rates["failures find"] >= 80


def test_views_control_false_positive_rate(news):
    assert (
        benchmark.compute_rates(
            *news, benchmark.Scenario("latin-square", 40, 2, benchmark.BASELINE_ACCURACY), range(45)
        )["either claims"]
        <= 7
    )


def test_theme_statistics_match_its_answers(news):
    table = simulate_news_answers(news)
    views = build_views(table, news[1])
    assert {name: list(view) for name, view in views.items()} == {n: list(v.columns) for n, v in VIEW_SCHEMAS.items()}
    assert all(set(view["status"]) == {"exploratory"} for view in views.values())
    assert views[THEMES_VIEW]["items"].sum() == 80
    theme = next(theme for theme in find_themes(analyze(table).answers, news[1]) if theme.is_hard)
    theme_answers = table[table["item"].isin(theme.items)].assign(
        right=lambda rows: 100 * (rows["guess"] == rows["prediction"])
    )
    assert views[THEMES_VIEW].set_index("theme").loc[theme.name, "accuracy"] == pytest.approx(
        theme_answers["right"].mean()
    )
    theme_answers = theme_answers[theme_answers["condition"] == "heatmap"]
    cell = views[THEME_CELLS_VIEW].set_index(["theme", "condition"]).loc[theme.name, "heatmap"]
    means = theme_answers.groupby("annotator")[["right", "helpfulness"]].mean().mean()
    kappa = fleiss_kappa(aggregate_raters(np.array(theme_answers.groupby("item")["guess"].agg(list).tolist()))[0])
    assert cell[["accuracy", "helpfulness", "kappa", "n"]].tolist() == pytest.approx(
        [*means, kappa, len(theme_answers)]
    )


def test_views_ignore_exclusions_blank_guesses_and_row_order(news):
    table = simulate_news_answers(news)
    extra = table.assign(annotator=table["annotator"] + 100, guess="world", excluded="careless")
    blank = table.assign(annotator=table["annotator"] + 200, guess="")
    mixed = build_views(pd.concat([extra, table, blank]).sample(frac=1, random_state=1), news[1])
    for name, view in build_views(table, news[1]).items():
        if name != THEME_CELLS_VIEW:  # There, the ratings beside blank guesses do count.
            pd.testing.assert_frame_equal(view, mixed[name])


def test_views_report_too_few_items(news):
    views = build_views(simulate_news_answers(news, size=8), news[1])
    assert set(views[THEMES_VIEW]["finding"]) == set(views[THEME_CELLS_VIEW]["reason"]) == {TOO_FEW_ITEMS_REASON}
    assert views[THEMES_VIEW]["accuracy"].isna().all() and not views[THEMES_VIEW]["hard"].any()
    assert views[ERROR_CLASSIFIER_VIEW]["finding"].str.startswith("Too few items").all()


def test_classifier_words_are_omitted_at_chance_level(news):
    view = build_views(simulate_news_answers(news, accuracy=benchmark.BASELINE_ACCURACY))[ERROR_CLASSIFIER_VIEW]
    assert view["condition"].tolist() == ["all", *benchmark.CONDITIONS]
    assert view["finding"].str.startswith("No better than chance").all() and set(view["words_when_wrong"]) == {""}


@pytest.mark.parametrize(
    ("columns", "view", "column", "expected_text"),
    [
        ({"prediction": "sport"}, THEME_MODEL_VIEW, "reason", "these have 1"),
        ({"text": "!"}, THEME_MODEL_VIEW, "reason", "no words"),
        ({"excluded": "yes"}, THEME_MODEL_VIEW, "reason", "no guess that counts"),
        ({"guess": lambda table: table["prediction"]}, ERROR_CLASSIFIER_VIEW, "finding", "needs 5 wrong guesses"),
    ],
)
def test_views_explain_why_fitting_is_impossible(news, columns, view, column, expected_text):
    assert expected_text in build_views(simulate_news_answers(news, size=40, **columns))[view][column][0]


TEXTS = st.lists(st.sampled_from(["plot", "music", "the", "!", "好"]), min_size=1, max_size=3).map(" ".join)


@settings(max_examples=20)
@given(st.lists(st.tuples(TEXTS, st.sampled_from("abc"), st.sampled_from(["a", "b", ""])), min_size=1, max_size=24))
def test_views_accept_any_small_study(items):
    table = pd.DataFrame(items, columns=["text", "prediction", "guess"]).rename_axis("item").reset_index()
    report = analyze(table.assign(annotator=table["item"] % 2, condition=table["item"] % 3, ease=4), classes="ab")
    report.views = build_exploratory_views(report.answers)
    views = json.loads(report.to_json())["views"]
    assert views[THEME_MODEL_VIEW][0]["reason"] or sum(row["items"] for row in views[THEMES_VIEW]) == sum(
        table["guess"] != ""
    )


def test_closed_form_validation_matches_leave_one_out():
    rng = np.random.default_rng(1)
    rows, targets = rng.random((25, 40)), rng.normal(size=25)
    ridge = Ridge(error_classifier.RIDGE_PENALTY, fit_intercept=False)
    coefficients, held_out, _ = error_classifier._fit_least_squares_svm(csr_array(rows), targets)
    assert held_out == pytest.approx(cross_val_predict(ridge, rows, targets, cv=LeaveOneOut()))
    assert rows.T @ coefficients == pytest.approx(ridge.fit(rows, targets).coef_)


def test_auc_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(1)
    scores, is_wrong = rng.normal(size=25).round(), rng.random(25) < 0.4

    assert error_classifier._compute_auc(scores, is_wrong) == pytest.approx(roc_auc_score(is_wrong, scores))
