"""Run what docker-compose.yml says as plain processes: its commands, environment and health checks."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests import prerequisites, studies
from tests.processes import find_free_port, get_child_pids, wait_until
from tests.services import Postgres


def read_services(directory, **settings):
    docker = shutil.which("docker")
    plugin = docker and not subprocess.run([docker, "compose", "version"], capture_output=True).returncode
    compose = [docker, "compose"] if plugin else [prerequisites.require_program("docker-compose")]
    (directory / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    command = [*compose, "--env-file", directory / ".env", "--profile", "https", "config"]
    env = {"PATH": os.environ["PATH"]}
    return yaml.safe_load(subprocess.check_output(command, cwd=prerequisites.ROOT, env=env))["services"]


class ComposeStack:
    """Volumes become directories, and hosts and ports become free ports on loopback. Nothing else is changed."""

    def __init__(self, tellwhy, **settings):
        self.tellwhy, self.redis_port = tellwhy, find_free_port()
        self.substitutions = {
            "0.0.0.0": "127.0.0.1",
            "web:8000": f"127.0.0.1:{tellwhy.port}",
            "8000": tellwhy.port,
            "redis:6379": f"127.0.0.1:{self.redis_port}",
            "6379": self.redis_port,
            "8443": find_free_port(),
            "/secrets": tellwhy.directory / "secrets",
            # Caddy, too, stays on loopback and out of this machine's store of certificates.
            "admin off": f"admin off\ndefault_bind 127.0.0.1\nhttp_port {find_free_port()}\nskip_install_trust",
        }
        self.substitutions["/secrets"].mkdir()
        self.services = read_services(tellwhy.directory, **settings)

    def localize_text(self, text):
        return re.sub(
            "|".join(map(re.escape, self.substitutions)), lambda match: str(self.substitutions[match[0]]), text
        )

    def get_environment(self, name):
        configured = {
            key: self.localize_text(value)
            for key, value in self.services[name].get("environment", {}).items()
            if value is not None
        }
        directories = [
            Path(sys.executable).parent,
            Path(prerequisites.require_program("initdb")).parent,
            os.environ["PATH"],
        ]
        data = {name: str(self.tellwhy.directory) for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME")}
        return self.tellwhy.env | configured | data | {"PATH": os.pathsep.join(map(str, directories))}

    def spawn(self, name, command_words):
        command_words = map(
            self.localize_text, shlex.split(command_words) if isinstance(command_words, str) else command_words
        )
        return self.tellwhy.spawn(list(command_words), self.get_environment(name))

    def start_service(self, name, *extra_arguments):
        command = self.services[name]["command"]
        return self.spawn(name, [*command, *extra_arguments] if extra_arguments else command)

    def is_healthy(self, name):
        return self.spawn(name, self.services[name]["healthcheck"]["test"][1:]).wait() == 0


@pytest.fixture
def stack(tellwhy):
    prerequisites.require_program("redis-server")
    prerequisites.require_program("caddy")
    stack = ComposeStack(tellwhy, TELLWHY_URL="https://127.0.0.1:8443")
    assert stack.start_service("secrets").wait() == 0
    postgres_environment = stack.get_environment("postgres")
    postgres = Postgres(postgres_environment["POSTGRES_PASSWORD_FILE"])
    try:
        stack.substitutions |= {"postgres:5432": f"127.0.0.1:{postgres.port}", "5432": postgres.port}
        postgres.create_database(
            postgres_environment["POSTGRES_USER"], passfile=stack.get_environment("web")["PGPASSFILE"]
        )
        yield stack
    finally:
        tellwhy.stop()
        postgres.stop()


@pytest.mark.integration
def test_compose_publishes_only_web_port_on_loopback(tmp_path):
    services = read_services(tmp_path)
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}

    assert (sorted(published), services["https"]["profiles"]) == (["https", "web"], ["https"])
    assert "127.0.0.1" in json.dumps(published["web"])
    assert services["web"]["volumes"] == services["worker"]["volumes"]
    assert re.findall("^USER (.*)", (prerequisites.ROOT / "Dockerfile").read_text(), re.M) == ["tellwhy"]


def test_study_runs_behind_https_with_postgresql_and_celery(stack, tellwhy):
    password = (tellwhy.directory / "secrets/password").read_text()
    assert stack.start_service("secrets").wait() == 0
    assert (tellwhy.directory / "secrets/password").read_text() == password and len(password) > 40
    stack.start_service("redis", "--bind", "127.0.0.1")
    wait_until(lambda: stack.is_healthy("redis") and stack.is_healthy("postgres"))
    web = stack.start_service("web")
    stack.start_service("https")
    tellwhy.env = stack.get_environment("web")  # As with `docker compose exec web`.
    tellwhy("load", studies.write_dataset(tellwhy.directory / "pets.jsonl", studies.make_records()), "--name", "pets")
    create_process = tellwhy.start("study", "create", studies.write_study_file(tellwhy.directory / "study.yaml"))

    def get_claim_counts():
        return [row[0] for row in tellwhy.execute_sql("SELECT claims FROM jobs_workunit")]

    wait_until(lambda: stack.is_healthy("web") and get_claim_counts())
    assert (set(get_claim_counts()), create_process.poll()) == ({0}, None)  # Only a worker runs it.
    stack.start_service("worker")
    assert (create_process.wait(120), set(get_claim_counts())) == (0, {1})
    assert stack.is_healthy("worker")

    link = tellwhy("study", "open", "study").stdout.split()[-1]
    ssl_context = ssl.create_default_context(cafile=tellwhy.directory / "caddy/pki/authorities/local/root.crt")
    with httpx.Client(base_url=tellwhy.env["TELLWHY_URL"], verify=ssl_context, timeout=60) as http:
        assert http.get(link).status_code == 200
        assert len(studies.AnnotatorClient(link.split("/")[-1], http).answer_steps()) > 8
        assert "Sign out" in http.post(tellwhy("user", "link").stdout.strip(), follow_redirects=True).text
        form = {"Origin": tellwhy.env["TELLWHY_URL"], "X-CSRFToken": http.cookies["csrftoken"]}
        upload = {"file": ("more.jsonl", (tellwhy.directory / "pets.jsonl").read_bytes())}
        assert http.post("/api/v1/datasets", data={"name": "more"}, files=upload, headers=form).status_code == 202
        wait_until(lambda: tellwhy.execute_sql("SELECT 1 FROM corpus_dataset WHERE name = 'more' AND state = 'ready'"))
        assert get_child_pids(web.pid) == []  # The worker loaded it.
        web.kill()
        web.wait()
        assert http.get(link).status_code == 502
    assert not [secret for secret in (password.strip(), link[-32:], "remote_ip") if secret in tellwhy.log.read_text()]


@pytest.mark.integration
def test_compose_passes_on_every_documented_variable(tmp_path):
    section = (prerequisites.ROOT / "docs/deployment.md").read_text().partition("## Settings")[2].partition("###")[0]
    names = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", section)) - {"TELLWHY_HOME"}
    settings = {name: f"value-of-{name}" for name in names}

    services = read_services(tmp_path, **settings)

    assert len(names) >= 10
    for service in ("web", "worker"):
        assert settings.items() <= services[service]["environment"].items()
