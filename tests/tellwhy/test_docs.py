"""The manual's examples run as written, its commands exist, and its links resolve. See doc_examples.py."""

import csv
import json
import re
import subprocess
import sys

import click
import httpx
import openpyxl
import pytest

import tellwhy as package
from annotation.config import StudyConfig
from tellwhy.cli.main import main
from tests import prerequisites
from tests.prerequisites import ROOT
from tests.studies import AnnotatorClient
from tests.tellwhy.doc_examples import ExampleRunner, parse_examples
from tests.verbalizers.chat_server import run_chat_server

FIRST_PAGE = ROOT / "docs/first-study.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "fixtures/README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

SKIP_PATTERNS = {
    r"make (install|test)\b|source \.venv/": "It is how CI starts these tests.",
    r"make demo|uv (tool install|build) ": "test_demo.py installs from a wheel and from a git URL, and runs the demo.",
    r"docker compose ": "It needs a Docker engine. test_compose.py runs the services as plain processes.",
    r"tellwhy explain .*--model distilbert/": "It takes a minute. test_explain.py runs it on the first text.",
    r"make bench|python (-m )?benchmarks[/.]|transformers serve ": "A benchmark takes minutes.",
    r"dataset -> explanations": "It is a diagram.",
}


def complete_study(runner, link, **join_fields):
    """Answer every step. Returns the last page."""
    with httpx.Client(base_url=runner.url, verify=False) as http:
        annotator = AnnotatorClient(re.search(r"/join/(\w+)", link)[1], http, **join_fields)
        annotator.answer_steps()
    return annotator.step["html"]


def make_token(runner):
    prerequisites.require_program("curl")
    prerequisites.require_program("jq")
    code = "from tellwhy.server.bootstrap import initialize_django; initialize_django()\n"
    code += "from console.accounts import *; print(create_token(get_or_create_first_admin()))"
    runner.run_shell(f"TOKEN={runner.run_python(code)}")


def fill_workbook(runner):
    book = openpyxl.load_workbook(runner.directory / "outbox/A001.xlsx")
    for _, answer, reference in book["Study"].iter_rows(min_row=2):
        if reference.value:
            answer.value = {"consent": "I agree", "guess": "positive"}.get(reference.value.split("/")[2], 3)
    (runner.directory / "inbox").mkdir()
    book.save(runner.directory / "inbox/A001.xlsx")


def join_from_prolific(runner):
    assert "?PROLIFIC_PID={{%PROLIFIC_PID%}}&" in runner.stdout
    assert "C1ABCDEF" in complete_study(runner, runner.stdout, prolific_pid="5f" * 12)


def echo_prompt_example(request):
    return re.search("like this: (.*), which", request["messages"][0]["content"])[1]


BEFORE_HOOKS = {
    "tellwhy study close first": lambda runner: complete_study(runner, runner.stdout),
    "api()": make_token,
    'api "$study/report': lambda runner: complete_study(runner, runner.stdout),
    "tellwhy study collect": fill_workbook,
    "tellwhy study payments": join_from_prolific,
    "import pandas as pd\nfrom lime": lambda runner: prerequisites.require_package("lime"),
}


def read_rows(runner, file):
    lines = runner.read_file(file).removeprefix("\ufeff").splitlines()
    return list(csv.DictReader(lines) if file.endswith(".csv") else map(json.loads, lines))


def count_answers(runner, workbook):
    return len(package.read_answers(runner.directory / workbook))


def get_assertion_name(page):
    return f"assert_{page.stem.replace('-', '_')}"


class PageAssertions:
    """What must hold after a page, besides the output that it shows. Each is named like its page."""

    def assert_first_study(runner):
        assert len(read_rows(runner, "answers.csv")) == count_answers(runner, "results.xlsx") == 24
        assert len(read_rows(runner, "dry-run.csv")) == count_answers(runner, "dry-run.xlsx") == 6 * 24
        assert f"{runner.url}/sign-in/" in runner.log.read_text()

    def assert_api(runner):
        assert count_answers(runner, "scripted.xlsx") == 12

    def assert_audit(runner):
        assert [bool(row["flags"]) for row in read_rows(runner, "audit.jsonl")] == [False, True]
        assert [row["n"] for row in read_rows(runner, "accuracy.csv")] == ["80"] * 3

    def assert_deployment(runner):
        assert "Restored" in runner.stdout and (runner.directory / "new-home/tellwhy.sqlite3").exists()

    def assert_explanations(runner):
        assert max(len(row["details"]["positions"]) for row in read_rows(runner, "concise.jsonl")) == 5
        assert "the tone of this film review" in runner.read_file("sentences.jsonl")

    def assert_feature_trees(runner):
        tree = json.loads(runner.read_file("wine.json"))["positive"]
        assert [(entry["word"], entry["parent"]) for entry in tree] == [("fruity", None), ("ripe", "fruity")]
        assert len(json.loads(runner.read_file("selected.json"))["models"]) == 4

    def assert_files(runner):
        assert len(read_rows(runner, "news.jsonl")) == 160 and "news item" in runner.read_file("news.meta.yaml")
        instances, meta = package.read_instances(runner.directory / "lime.jsonl")
        assert [entry.scores.any() for entry in instances] == [True] * 4 and meta.classes == ("negative", "positive")

    def assert_language_models(runner):
        assert [bool(row["quotes"]) for row in read_rows(runner, "grounded.jsonl")] == [True] * 80
        assert len(runner.chat.requests) == 80 and "cannot open" not in runner.stdout

    def assert_prolific(runner):
        (paid,) = read_rows(runner, "payments.csv")
        assert {"5f" * 12, "finished"} <= set(paid.values())

    def assert_python(runner):
        assert count_answers(runner, "report.xlsx") == 6 * 24

    def assert_results(runner):
        assert "simulated" in runner.stdout.lower() and "simulated" in runner.read_file("tables.tex").lower()

    def assert_statistics(runner):
        cells = json.loads(runner.read_file("sheets.json"))["cells"]
        assert {cell["condition"] for cell in cells} == {"heatmap", "template"}
        assert json.loads(runner.read_file("power.json"))["needed"]

    def assert_studies(runner):
        assert "1 finished, 1 working" in runner("study", "status", "offline").stdout


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """A runner that has run the first page, with its server and a fake chat server running."""
    prerequisites.require_program("bash")
    runner = ExampleRunner(tmp_path_factory.mktemp("manual"), SKIP_PATTERNS)
    try:
        with run_chat_server() as runner.chat:
            runner.chat.answer = echo_prompt_example
            runner.addresses["http://127.0.0.1:11434/v1"] = runner.chat.url
            runner.run_page(FIRST_PAGE, BEFORE_HOOKS)
            yield runner
    finally:
        runner.stop()


@pytest.mark.e2e
@each_page
def test_examples_run_as_written(page, runner):
    if page != FIRST_PAGE:
        runner.run_page(page, BEFORE_HOOKS)
    if assert_page := getattr(PageAssertions, get_assertion_name(page), None):
        assert_page(runner)


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ("```yaml\nname: loose\n```", "Nothing runs new.md:1"),
        ("Save this as `idle.yaml`:\n\n```yaml\nname: idle\n```", "No example in new.md uses"),
        ("Indented:\n\n    tellwhy load nothing.jsonl\n    true", "new.md:3 failed"),
        ("```python\nimport tellwhy.nothing\n```", "ModuleNotFoundError"),
        ("```sh\necho one\n```\n```text\ntwo\n```", "new.md:4 is not in"),
    ],
)
def test_failing_or_unused_example_is_detected(markdown, message, runner, tmp_path):
    (tmp_path / "new.md").write_text(markdown)
    with pytest.raises(AssertionError, match=message):
        runner.run_page(tmp_path / "new.md", {})


def test_skip_patterns_hooks_and_assertions_match_examples():
    all_examples = [example for page in PAGES for example in parse_examples(page)]
    commands = [command for example in all_examples for command in example.commands]
    assert [pattern for pattern in SKIP_PATTERNS if not any(re.match(pattern, command) for command in commands)] == []
    assert [
        start for start in BEFORE_HOOKS if not any(example.text.startswith(start) for example in all_examples)
    ] == []
    assert {name for name in vars(PageAssertions) if name[0] != "_"} <= set(map(get_assertion_name, PAGES))


@each_page
def test_documented_commands_and_options_exist(page):
    for line in re.findall(r"`(?:\w+=\S+ )?tellwhy ([^`]+)`", page.read_text()):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and words[0][0] != "-":
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        options = {"--help", *(name for entry in command.params for name in entry.opts)}
        assert set(re.findall(r"--[\w-]+", line)) <= options, line


def test_public_names_and_study_keys_are_documented():
    for page, names in [("python.md", package.__all__), ("study-file.md", StudyConfig.model_fields)]:
        assert [name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text()] == []


@pytest.mark.integration
def test_import_error_names_shadowing_file(tmp_path):
    (tmp_path / "evaluation.py").write_text("")
    (tmp_path / "script.py").write_text("import tellwhy\ntellwhy.analyze")

    stdout = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True).stderr

    message = f"{tmp_path / 'evaluation.py'} hides Tellwhy's package 'evaluation'. Rename it."
    assert stdout.splitlines()[-1] == f"ImportError: {message}"


@each_page
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
