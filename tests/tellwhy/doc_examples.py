"""Run the manual's examples in one directory, with one shell for each page.

| A block                                | Is                                                        |
|----------------------------------------|-----------------------------------------------------------|
| After "save this as `FILE`"            | Written there. A later example must use it                |
| `sh` or `python`                       | Run. It must succeed, and write every `--out`             |
| `text`                                 | Part of what the block before printed. `...` is any text  |

Any other block is an error.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.processes import Installation, is_healthy, wait_until
from tests.tellwhy import fork_server

SAVE_PATTERN = re.compile(r"\bsave\b[^.]*\bas\s+`([^`]+)`", re.IGNORECASE)
END_MARKER = "-- the example has ended --"


@dataclass
class Example:
    location: str
    language: str
    text: str
    file: str | None

    @property
    def commands(self):
        """A script's lines, or any other block whole."""
        return self.text.replace("\\\n", "").splitlines() if self.language == "sh" else [self.text]


def parse_examples(page):
    paragraph = ""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "inline":
            paragraph = token.content
        elif token.type in ("fence", "code_block"):
            language, save = token.info if token.type == "fence" else "sh", SAVE_PATTERN.search(paragraph)
            yield Example(f"{page.name}:{token.map[0] + 1}", language, token.content, save and save[1])
            paragraph = ""


class ExampleRunner(Installation):
    def __init__(self, directory, skip_patterns):
        super().__init__(directory)
        self.skip_patterns, self.stdout = skip_patterns, ""
        # The manual's addresses are never used: whatever listens there is not ours.
        self.addresses = {"http://127.0.0.1:8000": self.url}
        (programs := directory / "programs").mkdir()
        (packages := directory / "packages").mkdir()
        self.env = {name: value for name, value in self.env.items() if not name.startswith(("OPENAI", "DJANGO"))} | {
            "PATH": f"{programs}{os.pathsep}{self.env['PATH']}",
            "PYTHONPATH": str(packages),
            "OMP_NUM_THREADS": "1",
            "COLUMNS": "120",
        }
        # The manual has some fifty commands, and each would spend seconds on importing libraries.
        self.spawn([sys.executable, "-P", fork_server.__file__, "--listen"], self.env)
        python = f"'{sys.executable}' -IS '{fork_server.__file__}' '{directory}'"
        pip = f"'{sys.executable}' -m uv pip"
        for name, command in {
            "python": f'{python} "$@"',
            "tellwhy": f'{python} -m tellwhy "$@"',
            "pip": f"{pip} \"$@\" --target '{packages}'",
        }.items():
            (programs / name).write_text(f"#!/bin/sh\nexec {command}\n")
            (programs / name).chmod(0o755)
        self.command = [programs / "tellwhy"]
        wait_until((directory / fork_server.SOCKET).exists)

    def run_page(self, page, before_hooks):
        """`before_hooks` maps a command prefix to a function that runs first, such as an annotator answering."""
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        bash = ["timeout", "300", "bash", "-euo", "pipefail"]
        with subprocess.Popen(bash, env=self.env, cwd=self.directory, **streams) as self.shell:
            unused = set()
            for example in parse_examples(page):
                commands = [
                    command
                    for command in example.commands
                    if not any(re.match(pattern, command) for pattern in self.skip_patterns)
                ]
                if not commands:
                    continue
                text = "\n".join(commands)
                for documented_address, test_address in self.addresses.items():
                    text = text.replace(documented_address, test_address)
                for prefix, hook in before_hooks.items():
                    if text.startswith(prefix):
                        hook(self)
                if example.file:
                    unused.add(example.file)
                else:  # A meta file is found by its stem, and a package by its directory.
                    unused = {file for file in unused if re.split("[./]", file)[0] not in text}
                self.run_example(example, text)
            assert not unused, f"No example in {page.name} uses these files."

    def run_example(self, example, text):
        if example.file:
            (self.directory / example.file).parent.mkdir(exist_ok=True)
            (self.directory / example.file).write_text(text)
        elif (example.language, text) == ("sh", "tellwhy serve"):
            server = self.start("serve", "--port", self.port)
            wait_until(lambda: server.poll() is not None or is_healthy(self.url))
            assert server.poll() is None, self.log.read_text()
        elif example.language == "sh":
            self.run_shell(text, example.location)
            for out in re.findall(r"--out (\S+)", text):
                assert (self.directory / out).stat().st_size, f"{example.location} left {out} empty."
        elif example.language == "python":
            self.run_python(text, example.location)
        else:
            assert example.language == "text", f"Nothing runs {example.location}. See {Path(__file__).name}."
            pattern = ".*".join(map(re.escape, text.rstrip().split("...")))
            assert re.search(pattern, self.stdout), f"{example.location} is not in:\n{self.stdout}"

    def run_shell(self, script, location="The test"):
        (self.directory / "example.sh").write_text(script)
        print(f"source example.sh </dev/null; echo '{END_MARKER}'", file=self.shell.stdin, flush=True)
        self.stdout = ""
        while END_MARKER not in (line := self.shell.stdout.readline()):
            assert line, f"{location} failed:\n{self.stdout}"
            self.stdout += line
        self.stdout += line.partition(END_MARKER)[0]
        return self.stdout

    def run_python(self, code, location="The test"):
        (self.directory / "example.py").write_text(code)
        return self.run_shell("python example.py", location)

    def read_file(self, file):
        return (self.directory / file).read_text()
