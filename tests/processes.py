"""Run the real `tellwhy` command and its server, on a separate data directory."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psycopg


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def get_child_pids(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


def is_healthy(url):
    # It is plain HTTP, and loading certificates for each try would take the CPU from the server that is starting.
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/healthz", verify=False).status_code == 200


class Installation:
    def __init__(self, directory):
        self.directory = directory
        self.home = directory / "home"
        self.command = [sys.executable, "-m", "tellwhy"]
        self.env = os.environ | {
            "TELLWHY_HOME": str(self.home),
            "DJANGO_SETTINGS_MODULE": "tellwhy.settings",
            "DATABASE_URL": "",
            "DJANGO_ALLOW_ASYNC_UNSAFE": "",
            "PYTHONDONTWRITEBYTECODE": "",  # Otherwise every process would compile the project again.
        }
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = directory / "processes.log"
        self.processes = []

    def __call__(self, *arguments, ok=True):
        """Run a command to its end, and assert success if `ok`, else an error without a traceback."""
        command = [*self.command, *map(str, arguments)]
        result = subprocess.run(command, env=self.env, cwd=self.directory, capture_output=True, text=True, input="")
        assert (result.returncode == 0) == ok and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result

    def start(self, *arguments):
        return self.spawn([*self.command, *map(str, arguments)], self.env)

    def spawn(self, command, env):
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.processes.append(subprocess.Popen(command, env=env, cwd=self.directory, **streams))
        return self.processes[-1]

    def execute_sql(self, query):
        """Run `query` on SQLite or PostgreSQL, and return its rows."""
        if url := self.env["DATABASE_URL"]:
            connection = psycopg.connect(url, autocommit=True, passfile=self.env.get("PGPASSFILE"))
        else:
            connection = sqlite3.connect(self.home / "tellwhy.sqlite3", timeout=30, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def serve(self, command="serve"):
        process = self.start(command, "--port", self.port)
        wait_until(lambda: process.poll() is not None or is_healthy(self.url), 120)
        assert process.poll() is None, self.log.read_text()
        return process

    def stop(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
