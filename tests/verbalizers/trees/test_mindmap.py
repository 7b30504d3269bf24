import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import tellwhy
from corpus.services import load_dataset
from tellwhy.cli.main import main
from tests.svms import NEWS_PATH, build_svm_light_model, read_news_records, split_texts_and_labels, write_model

# Returns the pairs of elements whose bounding boxes overlap by more than 0.5 pixels.
FIND_OVERLAPS_SCRIPT = """elements => {
  const boxes = elements.map((element) => [element.textContent, element.getBoundingClientRect()]);
  const overlaps = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]) > 0.5;
  return boxes.flatMap(([word, a], index) => boxes.slice(0, index)
    .filter(([, b]) => overlaps(a, b, "left", "right") && overlaps(a, b, "top", "bottom"))
    .map(([other]) => [word, other]));
}"""


@pytest.fixture(scope="module")
def large_mind_map():
    texts, labels = split_texts_and_labels(read_news_records())
    return tellwhy.feature_trees(tellwhy.train_svm(texts, [label in ("sport", "world") for label in labels]), top=300)


def open_mind_map(page, mind_map, path):
    mind_map.save(path)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    return requests


@pytest.mark.parametrize("width", [1400, 390])
def test_html_labels_do_not_overlap(page, large_mind_map, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 900})
    requests = open_mind_map(page, large_mind_map, tmp_path / "map.html")
    page.get_by_role("slider").fill("300")
    expect(page.get_by_role("status")).to_have_text("600 of 600 words shown.")
    assert page.eval_on_selector_all(".map-word, .map-fold", FIND_OVERLAPS_SCRIPT) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert requests == [page.url]


def test_svg_labels_do_not_overlap(page, large_mind_map, tmp_path):
    open_mind_map(page, large_mind_map, tmp_path / "map.svg")
    assert page.evaluate("document.querySelectorAll('text').length") == 602
    assert page.evaluate(f"({FIND_OVERLAPS_SCRIPT})([...document.querySelectorAll('text')])") == []


def test_mind_map_supports_folding_zoom_search_and_selection(page, large_mind_map, tmp_path):
    open_mind_map(page, large_mind_map, tmp_path / "map.html")
    tree, words = large_mind_map.pairs[0][0], page.locator(".map-tree").first.locator(".map-word:visible")
    expect(words).to_have_count(20)
    fold = page.locator(".map-fold").first
    if fold.text_content() != "−":
        fold.click()
    fold.click()
    expect(words).to_have_text([tree.words[0]])
    width = words.bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert words.bounding_box()["width"] == pytest.approx(1.25 * width, rel=0.05)

    rank = max(rank for rank, children in enumerate(tree.children) if len(children) > 1)
    path = [tree.words[step] for step in reversed(tree.get_path_to_root(rank))]
    page.get_by_role("searchbox").fill(path[-1].upper())
    expect(page.locator(".map-word[aria-current]")).to_be_in_viewport()
    expect(page.locator(".on-path")).to_have_text(path)
    expect(page.locator(".map-ranking .chosen td").first).to_have_text(str(rank + 1))
    children = page.locator(".map-details li")
    expect(children.locator("button")).to_have_text([tree.words[child] for child in tree.children[rank]])
    child = tree.words[tree.children[rank][0]]
    assert {child, path[-1]} <= {text.lower() for text in children.first.locator("mark").all_text_contents()}
    children.first.locator("button").click()
    expect(page.locator(".map-details h3")).to_have_text(" › ".join([*path, child]))
    sizes = words.evaluate_all("words => words.map((word) => parseFloat(getComputedStyle(word).fontSize))")
    assert sizes[0] == max(sizes) > 1.3 * min(sizes)


def test_mind_map_escapes_words_and_shows_empty_tree(page, tmp_path):
    words = ["</script><b>", "<!--<script>", "a&b\x07", "{style}"]
    mind_map = tellwhy.feature_trees(*write_model(tmp_path, build_svm_light_model(["1 1:4 2:3 3:2 4:1"]), words))
    open_mind_map(page, mind_map, tmp_path / "map.html")
    expect(page.locator(".map-word")).to_have_text(words)
    expect(page.get_by_text("No word speaks for this.").last).to_be_visible()
    labels = ElementTree.fromstring(mind_map.to_svg()).iterfind(".//{*}g/{*}text")
    assert [label.text for label in labels] == [word.replace("\x07", " ") for word in words]


def run_tree_command(*arguments):
    return CliRunner().invoke(main, ["tree", *map(str, arguments)], catch_exceptions=False)


def test_tree_command_reads_model_file(tmp_path):
    model, words = write_model(tmp_path)
    assert json.loads(run_tree_command(model, "--vocabulary", words, "--top", 1).stdout) == {
        "positive": [{"word": "warm", "parent": None, "weight": 2.5, "score": 5, "similarity": None}],
        "negative": [{"word": "cold", "parent": None, "weight": -1, "score": -2, "similarity": None}],
    }
    (tmp_path / "texts.csv").write_text("text\nA cold night in Eldmoor\n")
    run_tree_command(model, "--vocabulary", words, "--texts", tmp_path / "texts.csv", "--out", tmp_path / "map.HTML")
    assert " night in Eldmoor" in (tmp_path / "map.HTML").read_text("utf-8")


def test_tree_command_trains_on_table_or_dataset_file():
    table = run_tree_command(NEWS_PATH.with_suffix(".csv"), "--stop-words", "english", "--select", 10)
    models = json.loads(table.stdout)["models"]
    assert [(model["for"], len(model["positive"])) for model in models][2] == ("sport", 10)
    assert "on 160 held-out texts" in table.stderr
    assert (
        run_tree_command(NEWS_PATH, "--stop-words", "english", "--select", 10, "--target", "label").stdout
        == table.stdout
    )
    assert "Training on the predictions of 160 texts" in run_tree_command(NEWS_PATH).stderr


@pytest.mark.django_db
def test_tree_command_trains_on_stored_dataset(monkeypatch):
    monkeypatch.setattr("tellwhy.server.bootstrap.initialize_django", lambda: None)  # The tests' database is ready.
    load_dataset(NEWS_PATH, "news")
    assert json.loads(run_tree_command("--dataset", "news", "--top", 5).stdout) == json.loads(
        run_tree_command(NEWS_PATH, "--top", 5).stdout
    )


def test_tree_command_reports_invalid_arguments(tmp_path):
    model, words = write_model(tmp_path)
    for arguments, expected_message in [
        ([], "Give either"),
        ([model], "Give its vocabulary"),
        ([model, "--vocabulary", words, "--out", tmp_path / "map.png"], "not as .png"),
        ([model, "--vocabulary", words, "--select", 5], "are for training"),
        ([model, "--vocabulary", words, "--top", 5000], "from 1 to 3,000"),
        ([NEWS_PATH.with_suffix(".csv"), "--target", "prediction"], "None of the texts has a prediction"),
    ]:
        result = run_tree_command(*arguments)
        assert result.exit_code and expected_message in result.stderr
