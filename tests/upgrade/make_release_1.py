"""Generate release_1/fixture.tar.xz with the code of commit 921e234. See release_1/README.md."""

import argparse
import io
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import closing
from http.server import ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

ARCHIVE = Path(__file__).resolve().parent / "release_1" / "fixture.tar.xz"
LLM_PORT = 18431  # Part of the cache key. Below the ephemeral range, so that the test can bind it too.
LLM_OPTIONS = {"endpoint": f"http://127.0.0.1:{LLM_PORT}/v1", "model": "tiny"}
QUESTIONS = {
    "before": [{"name": "field", "text": "Do you study pets?", "type": "choice", "choices": ["often", "never"]}],
    "during": [{"name": "confidence", "text": "How sure are you?", "type": "scale"}],
    "after": [{"name": "comment", "text": "Any comments?", "required": False}],
}
# Runs while no server does, so that each job is cancelled before a runner claims it.
CANCELLED_JOBS_SCRIPT = """
from tellwhy.server.bootstrap import start
start()
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from annotation.models import Study
from annotation.config import Plan
from console import datasets, studies
from corpus.models import Dataset
from corpus.services import load_job
from evaluation.cache import Results
from jobs.queue import cancel, piece, submit
from verbalizers import audit_stored
from verbalizers.trees.cache import fit

user, pets, draft = User.objects.get(username="ada"), Dataset.named("pets"), Study.named("draft")
table = SimpleUploadedFile("table.csv", b"item,condition,explanation\\nsecret-0,imported-set,The plot.\\n")
for job in [
    studies.save_plan(Plan.model_validate(draft.source | {"name": "built"}), user),
    studies.replace_faulty(draft, user),
    studies.rehearse(draft, user),
    studies.change_state(draft, "open", user),
    Results(Study.named("closed")).job("report.json", user),
    submit("Growing the trees of pets", [piece(fit, dataset_id=pets.pk)], owner=user),
    submit("Auditing the explanations of pets", [piece(audit_stored.report, dataset_id=pets.pk)], owner=user),
    datasets.delete(Dataset.named("unused"), user),
    datasets.import_table(pets, table, False, user),
    load_job("pets.jsonl", "reloaded", owner=user),
]:
    cancel(job)
"""


def answer_steps(visitor, rng, trial_count=None):
    """Answer at random, to the end or until `trial_count` trials are answered."""
    while visitor.step["kind"] != "done" and trial_count != 0:
        if trial_count and visitor.step["kind"] == "trial":
            trial_count -= 1
        questions = visitor.step["questions"]
        values = {q["name"]: rng.choice(q["choices"])["value"] for q in questions if q["choices"]}
        visitor.answer(seconds=rng.randint(3, 20), **values).raise_for_status()


def populate_over_http(tellwhy, llm_server):
    """Add the token, answers, failed job and audit. Returns the values that the test needs."""
    import httpx

    from tests.processes import wait_until
    from tests.studies import Visitor
    from tests.verbalizers.chat_server import error

    sign_in_path = re.search(r"/sign-in/\S+", tellwhy("user", "link", "ada").stdout)[0]
    server, rng = tellwhy.serve(), random.Random(1)
    with httpx.Client(base_url=tellwhy.url, timeout=60) as client:
        client.post(sign_in_path)
        client.get("/account")
        csrf = {"X-CSRFToken": next(value for name, value in client.cookies.items() if "csrf" in name)}
        token = re.search(r'[>"]([\w-]{32,})[<"]', client.post("/account/token", headers=csrf).text.split("<main")[1])[
            1
        ]

        def call_api(path, body=None):
            method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {token}"}
            return client.request(method, f"/api/v1/{path}", json=body, headers=headers).raise_for_status().json()

        studies = {study["name"]: study for study in call_api("studies")["results"]}
        for name, finisher_count in {"closed": 8, "open": 3}.items():
            for _ in range(finisher_count):
                answer_steps(Visitor(studies[name]["link"].rpartition("/")[2], client), rng)
        midway = Visitor(studies["open"]["link"].rpartition("/")[2], client)
        answer_steps(midway, rng, trial_count=3)
        tellwhy("study", "exclude", "open", "A002", "--reason", "Took part twice")
        tellwhy("study", "close", "closed")

        client.post("/datasets/1/audit", headers=csrf)
        wait_until(lambda: all(job["state"] == "done" for job in call_api("jobs")["results"]))
        audit_html = client.get("/datasets/1/audit").text

        llm_server.answer = lambda request: error(401, "Incorrect API key")
        llm_set = call_api("datasets/2/explanations", {"method": "llm", "options": LLM_OPTIONS | {"seed": 2}})
        job = call_api(f"datasets/2/explanations/{llm_set['id']}/compute", {})
        wait_until(lambda: call_api(f"jobs/{job['id']}")["state"] == "failed")
        studies = call_api("studies")["results"]
    server.terminate()
    server.wait()
    return {
        "api_token": token,
        "midway": {"token": midway.token, "step": midway.step},
        "studies": studies,
        "audit_html": re.search(r"(?s)<table.*</table>", audit_html)[0],
        "llm_port": LLM_PORT,
        "llm_options": LLM_OPTIONS,
    }


def replace_job_paths(tellwhy):
    """Replace the temporary directory in the jobs' arguments. Returns each unfinished job's id by its handler."""
    with closing(sqlite3.connect(tellwhy.home / "tellwhy.sqlite3", isolation_level=None)) as database:
        database.execute(
            "UPDATE jobs_piece SET arguments = replace(arguments, ?, '/srv/tellwhy')", [str(tellwhy.folder)]
        )
        database.execute("DELETE FROM django_session")
        database.execute("VACUUM")
        return dict(database.execute("SELECT handler, job_id FROM jobs_piece WHERE NOT done ORDER BY job_id"))


def check_no_local_paths(name, content):
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                check_no_local_paths(f"{name}/{member}", archive.read(member))
    elif match := re.search(rb"/(tmp|work|root|Users)/", content):
        raise ValueError(f"{name} contains the local path {match[0]!r}.")


def generate_fixture(directory):
    from tests.processes import Installation
    from tests.studies import records, write_dataset, write_plan
    from tests.verbalizers.chat_server import Handler

    def create_reply(request):
        word = re.search(r"text\d+", json.dumps(request))[0]
        return f'The word "{word}" suggests a cat.'

    tellwhy = Installation(directory)
    tellwhy.env["PYTHONDONTWRITEBYTECODE"] = "1"
    llm_server = ThreadingHTTPServer(("127.0.0.1", LLM_PORT), Handler)
    llm_server.requests, llm_server.headers, llm_server.script, llm_server.answer = [], [], [], create_reply
    threading.Thread(target=llm_server.serve_forever, daemon=True).start()
    write_dataset(directory / "pets.jsonl", records(8))
    tellwhy("user", "add", "ada", "--admin")
    for name in ("pets", "pets-llm", "unused"):
        tellwhy("load", "pets.jsonl", "--name", name)
    conditions = ["none", "heatmap", "template", {"name": "llm", "method": "llm", "options": LLM_OPTIONS}]
    write_plan(directory / "study.yaml", conditions, name="draft", annotators_per_item=2, questions=QUESTIONS)
    tellwhy("study", "create", "study.yaml", "--yes")
    for name in ("open", "closed"):
        tellwhy("study", "copy", "draft", name)
        tellwhy("study", "open", name)
    try:
        manifest = populate_over_http(tellwhy, llm_server)
    finally:
        tellwhy.stop()
    tellwhy("study", "workbooks", "open", "--count", 1, "--out", "outbox")
    next((directory / "outbox").glob("*.xlsx")).rename(directory / "workbook.xlsx")

    # Caches the replies that the failed job lacks, so that its retry needs no server.
    llm_server.answer = create_reply
    (directory / "expected").mkdir()
    options = [f"--option={key}={value}" for key, value in (LLM_OPTIONS | {"seed": 2}).items()]
    tellwhy("verbalize", "pets.jsonl", "--method", "llm", *options, "--yes", "--out", "expected/llm.jsonl")
    llm_server.shutdown()

    subprocess.run([sys.executable, "-c", CANCELLED_JOBS_SCRIPT], env=tellwhy.env, cwd=directory, check=True)
    manifest["jobs"] = replace_job_paths(tellwhy)
    tellwhy("backup", "backup.zip")
    for name, suffixes in {"open": ["csv", "json"], "closed": ["csv", "json", "xlsx", "tex", "zip"]}.items():
        tellwhy("export", name, *(f"--out=expected/{name}.{suffix}" for suffix in suffixes))
    (directory / "manifest.json").write_text(json.dumps(manifest, indent=2))
    shutil.rmtree(tellwhy.home / "uploads")

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(directory.rglob("*")):
            if path.is_file() and path.suffix not in (".log", ".lock"):
                check_no_local_paths(path.name, content := path.read_bytes())
                member = tarfile.TarInfo(path.relative_to(directory).as_posix())
                member.size, member.mode = len(content), 0o600
                archive.addfile(member, io.BytesIO(content))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="CHECKOUT/.venv/bin/python of the released checkout")
    python = parser.parse_args().python.absolute()
    checkout = str(python.parents[2])
    if os.environ.get("PYTHONPATH") != checkout or Path(sys.executable) != python:
        # The `tests` helpers must also be those of the released checkout.
        os.execve(python, [python, "-B", __file__, python], os.environ | {"PYTHONPATH": checkout})
    with TemporaryDirectory() as directory:
        generate_fixture(Path(directory).resolve())


if __name__ == "__main__":
    main()
