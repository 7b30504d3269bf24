"""A PostgreSQL and a Redis of a test's own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psycopg
import redis

from tests import prerequisites
from tests.processes import find_free_port, get_child_pids, wait_until

# Tests kill its processes but never the machine, so what it has written is safe without waiting for the disk.
NO_FSYNC_OPTION = "-c fsync=off"


class Postgres:
    """It asks for no password unless it is given one."""

    def __init__(self, password_file=None):
        self.bin = Path(prerequisites.require_program("initdb")).resolve().parent
        self.directory, self.port = Path(tempfile.mkdtemp(prefix="tellwhy-postgres-")), find_free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        auth_options = ["--auth=trust"]
        if password_file:
            auth_options = ["--auth=scram-sha-256", f"--pwfile={shutil.copy(password_file, self.directory)}"]
        if self.user:
            for path in [self.directory, *self.directory.iterdir()]:
                shutil.chown(path, self.user)
        self.run_program("initdb", "--username=tellwhy", "--encoding=UTF8", "--no-locale", "--no-sync", *auth_options)
        self.start()

    def run_program(self, program, *arguments):
        command = [self.bin / program, "-D", self.directory / "data", *arguments]
        subprocess.run(
            command, user=self.user, group=self.user, cwd=self.directory, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self.run_program(
            "pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self.directory} {NO_FSYNC_OPTION}"
        )

    def crash_server(self):
        with suppress(subprocess.CalledProcessError):  # It may have ended by itself.
            self.run_program("pg_ctl", "stop", "--mode=immediate")

    def restart(self):
        self.crash_server()
        self.start()

    def fill_disk(self):
        """Until a restart, none of its processes can write beyond the start of a file."""
        postmaster_pid = int((self.directory / "data/postmaster.pid").read_text().split()[0])
        for pid in [postmaster_pid, *get_child_pids(postmaster_pid)]:
            subprocess.run(
                [prerequisites.require_program("prlimit"), f"--pid={pid}", "--fsize=100000"],
                user=self.user,
                group=self.user,
            )

    def create_database(self, name=None, **options):
        """The URL of a new, empty database."""
        server, name = f"postgres://tellwhy@127.0.0.1:{self.port}", name or f"test_{uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True, **options) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def stop(self):
        self.crash_server()
        shutil.rmtree(self.directory)


class Redis:
    def __init__(self, directory):
        self.program, self.directory, self.port = (
            prerequisites.require_program("redis-server"),
            directory,
            find_free_port(),
        )
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.execute_command("PING"))

    def execute_command(self, *arguments):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.execute_command(*arguments)

    def stop(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
