"""No command writes over one of its inputs."""

import click
import pytest
from click.testing import CliRunner

from tellwhy.cli.main import main
from tellwhy.cli.terminal import CheckedPath


def iter_commands(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from iter_commands(command) if isinstance(command, click.Group) else [command]


def test_every_file_parameter_is_checked():
    path_types = [parameter.type for command in iter_commands(main) for parameter in command.params]
    file_types = [type_ for type_ in path_types if isinstance(type_, click.File) or getattr(type_, "file_okay", False)]

    assert len(file_types) > 20 and all(isinstance(type_, CheckedPath) for type_ in file_types)


@pytest.mark.parametrize(
    "arguments",
    [
        "power --pilot a.csv --out a.csv",
        "power --out ./a.csv --pilot a.csv",
        "power --pilot a.csv --out link.csv",
        "simulatability b.jsonl a.csv --out a.csv",
        "audit b.jsonl a.csv --out new.json --summary new.json",
        "audit b.jsonl a.csv --summary b.meta.yaml",
    ],
)
def test_output_must_not_be_an_input(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [tmp_path / name for name in ("a.csv", "b.jsonl", "b.meta.yaml")]
    for path in paths:
        path.write_text("original")
    (tmp_path / "link.csv").symlink_to("a.csv")

    result = CliRunner().invoke(main, arguments.split())

    assert (result.exit_code, "would overwrite" in result.stderr) == (2, True)
    assert [path.read_text() for path in paths] == ["original"] * 3
