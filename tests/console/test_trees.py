import io

import openpyxl
import pytest
from django.urls import reverse
from playwright.sync_api import expect

from annotation.models import Answer
from annotation.simulation.runner import simulate_study
from console.accounts import get_or_create_first_admin
from corpus.services import load_dataset, retire_dataset
from tests import studies
from tests.svms import NEWS_PATH
from verbalizers.models import get_forest_path
from verbalizers.services import trees
from verbalizers.trees import cache
from verbalizers.trees.forest import Forest
from verbalizers.trees.mindmap import serialize_forest


def test_researcher_sees_trees_and_hard_theme(page, live_server, client):
    dataset = load_dataset(NEWS_PATH, "pets")
    study = studies.create_draft_study(["none", "tree"], dataset={"sample": {"size": 80}}, annotators_per_item=2)
    simulate_study(study)
    for answer in Answer.objects.filter(screen__item__instance__prediction="science"):
        Answer.objects.filter(pk=answer.pk).update(values=answer.values | {"guess": "world"})
    client.force_login(get_or_create_first_admin())
    page.context.add_cookies(
        [{"name": name, "value": cookie.value, "url": live_server.url} for name, cookie in client.cookies.items()]
    )

    page.goto(live_server.url + reverse("trees", args=[dataset.pk]))
    expect(page.locator(".map-tree")).to_have_count(4, timeout=60_000)
    expect(page.get_by_text("on 160 held-out texts")).to_be_visible()
    for suffix, expected_prefix in [(".html", b"<!doctype"), (".svg", b"<svg"), (".json", b"{")]:
        response = client.get(reverse("trees-file", args=[dataset.pk, suffix]))
        assert response.content.startswith(expected_prefix) and response["Content-Disposition"].startswith("attachment")

    page.goto(live_server.url + reverse("results", args=[study.pk]))
    page.get_by_role("link", name="Themes").click()
    hard_rows = page.locator("tr:has(.badge)")
    expect(hard_rows.first).to_contain_text("towards science")
    assert all("towards science" in row for row in hard_rows.all_text_contents())
    page.locator(".mind-map").scroll_into_view_if_needed()
    expect(page.locator(".map-tree .shade-0").first).to_have_text("researchers", timeout=60_000)
    page.get_by_label("Model").select_option("Where people fail: all")
    expect(page.locator(".map-tree h3")).to_have_text(["Towards wrong guesses", "Towards right guesses"])

    report = client.get(reverse("results-file", args=[study.pk, "report.xlsx"]))
    workbook = openpyxl.load_workbook(io.BytesIO(report.getvalue()))
    assert {"Themes model", "Themes by condition", "Where people fail"} < set(workbook.sheetnames)
    assert sum("Harder than the other items." in row for row in workbook["Themes"].values) == hard_rows.count()


@pytest.mark.django_db
def test_tree_pages_check_access_and_explain_missing_trees(client, django_user_model):
    dataset = studies.load_test_dataset([record | {"prediction": "cat"} for record in studies.make_records()])
    simulate_study(study := studies.create_draft_study(["none"]))
    urls = [reverse(name, args=[study.pk]) for name in ("results-themes", "results-themes-map")]
    urls += [reverse("trees-map", args=[dataset.pk]), reverse("trees-file", args=[dataset.pk, ".svg"])]
    assert [client.get(url).status_code for url in urls] == [302] * 4
    client.force_login(django_user_model.objects.create(username="stranger"))
    assert [client.get(url).status_code for url in urls[:2]] == [404] * 2
    client.force_login(get_or_create_first_admin())
    assert "There are no themes. An SVM needs texts of 2" in client.get(urls[0]).text
    assert "no themes" in client.get(urls[1], {"dataset": "pets"}).json()["reason"]
    assert "An SVM needs texts of 2" in client.get(urls[2]).json()["reason"]
    assert client.get(urls[3]).status_code == 404


@pytest.mark.django_db
@pytest.mark.parametrize("order", [1, -1])
def test_positive_tree_belongs_to_later_class(client, order):
    rows = [("great", "positive"), ("awful", "negative")][::order] * 3
    dataset = studies.load_test_dataset([{"tokens": [word], "scores": [1], "prediction": name} for word, name in rows])
    client.force_login(get_or_create_first_admin())
    assert client.get(reverse("trees-file", args=[dataset.pk, ".json"])).json()["positive"][0]["word"] == "great"
    root = client.get(reverse("trees-map", args=[dataset.pk])).json()["maps"][0]["trees"][0]["words"][0]
    assert root["word"] == "great" and root["weight"] > 0


def test_large_dataset_forest_is_fitted_by_job_cached_and_deleted(researcher, monkeypatch):
    dataset = load_dataset(NEWS_PATH, "news")
    expected_forest = Forest.fit(dataset.instances.order_by("position").values_list("text", "prediction"))
    page_url, map_url = (reverse(name, args=[dataset.pk]) for name in ("trees", "trees-map"))
    monkeypatch.setattr(trees, "MAX_SYNCHRONOUS_INSTANCES", 100)

    assert "Grow the trees" in researcher.get(page_url).text and "reason" in researcher.get(map_url).json()
    assert researcher.get(reverse("trees-file", args=[dataset.pk, ".svg"])).url == page_url
    assert not get_forest_path(dataset).exists()
    assert map_url in researcher.press_button(page_url).text

    cache._load_forest.cache_clear()  # As in another process.
    monkeypatch.delattr("corpus.svm.training._solve_dual")
    map_data = researcher.get(map_url).json()
    assert (
        map_data["maps"][0]["trees"] == serialize_forest(expected_forest)
        and "on 160 held-out texts" in map_data["note"]
    )
    retire_dataset(dataset)
    assert not get_forest_path(dataset).parent.exists()
