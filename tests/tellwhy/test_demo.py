"""The demo, from what a user installs and outside the checkout."""

import re

import httpx

from tests.prerequisites import ROOT, require_program, require_resource
from tests.processes import wait_until
from tests.studies import AnnotatorClient
from tests.tellwhy.installers import install_tool, run_uv


def run_demo(tellwhy):
    """Returns the sign-in link and the annotators' link."""
    tellwhy.log.write_text("")
    tellwhy.serve("demo")
    links = wait_until(lambda: re.search(r"(\S+/sign-in/\w+)\n.* (\S+/join/\w+)\n", tellwhy.log.read_text()))
    return links.groups()


def test_demo_runs_from_wheel_and_is_idempotent(tellwhy, page):
    wheels = tellwhy.directory / "wheels"
    run_uv("build", "--wheel", "--out-dir", wheels, ROOT)
    install_tool(tellwhy, next(wheels.glob("*.whl")))
    sign_in_url, join_url = run_demo(tellwhy)
    last_tasks = wait_until(lambda: re.findall(r"  (\w+): \S+/join/\w+\n", tellwhy.log.read_text())[3:4])
    assert last_tasks == ["counterfactual"]
    statuses = set()
    page.on("response", lambda response: statuses.add(response.status))

    page.goto(join_url)
    page.get_by_role("button", name="I agree to take part").click()
    page.get_by_role("heading", name="Instructions").wait_for()
    page.goto(sign_in_url)
    page.locator(".card", has_text="demo-simulated-news").get_by_role("link", name="Results").click()
    page.get_by_role("link", name="Download workbook").wait_for(timeout=90_000)

    assert "simulated annotators" in page.inner_text("main").lower()
    assert max(statuses) < 400
    tellwhy.stop()
    assert run_demo(tellwhy)[1] == join_url


def test_demo_runs_from_git_url(tellwhy):
    require_resource(require_program("git") and (ROOT / ".git").exists(), "a git checkout")
    install_tool(tellwhy, f"git+{ROOT.as_uri()}")
    _, join_url = run_demo(tellwhy)

    with httpx.Client(base_url=tellwhy.url) as http:
        files = re.findall(r'"(/static/[^"]+)"', http.get(join_url).text)
        assert [http.get(file).status_code for file in files] == [200] * 3
        assert [step["kind"] for step in AnnotatorClient(join_url.split("/")[-1], http).answer_steps()].count(
            "trial"
        ) == 8


def test_examples_command_does_not_overwrite(tellwhy):
    existing_path = tellwhy.directory / "fixtures" / "demo.yaml"
    existing_path.parent.mkdir()
    existing_path.write_text("mine")

    tellwhy("examples")

    assert existing_path.read_text() == "mine"
    assert existing_path.with_name("news.jsonl").read_bytes() == (ROOT / "fixtures" / "news.jsonl").read_bytes()
