"""Each command as a whole process. They leave the files and the studies that the other parts use."""

import csv
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import openpyxl

from benchmarks import texts
from benchmarks.driving import TELLWHY_COMMAND, measure_seconds
from tellwhy.cli.main import main

COMMAND_LINES = """
--help
examples
user add ada
user link ada
load data.jsonl --name data
explain texts.csv --model svm --out explained.jsonl
verbalize data.jsonl --out template.jsonl
verbalize --dataset data
audit data.jsonl template.jsonl --out audit.jsonl
simulatability data.jsonl template.jsonl
import theirs.csv --dataset data
tree --dataset data --out trees.html
study create study.yaml
study compute live
study replace live
study copy live spare
study rehearse live --name done
study pilot live
study open live
study invite live Ada
study workbooks live --out offline --count 3
study collect live offline/A001.xlsx
study exclude live A001 --reason late
study release live A003
study withdraw live A002 --yes
study payments done --out payments.csv
study status
study pause live
study close live
study delete spare
power done
export done --out answers.csv
export done --out report.json
export done --out report.xlsx
export done --out supplement.zip
analyze answers.csv --out analysed.json
backup backup.zip
restore backup.zip
"""


def write_inputs(instance_count: int, item_count: int) -> None:
    with open("data.jsonl", "w") as data, open("texts.csv", "w") as texts_file, open("theirs.csv", "w") as theirs:  # noqa: PTH123
        print("text,label", file=texts_file)
        print("item,condition,explanation", file=theirs)
        for record in texts.generate_records(instance_count):
            print(json.dumps(record), file=data)
            csv.writer(texts_file).writerow([" ".join(record["tokens"][1:-1]), record["label"]])
            csv.writer(theirs).writerow([record["id"], "theirs", f'The word "{record["tokens"][3]}" matters most.'])
    dataset = {"name": "data", "sample": {"size": item_count}, "conditions": ["none", "heatmap", "template", "theirs"]}
    config = {"name": "live", "annotators_per_item": 5, "trials_per_annotator": 100, "datasets": [dataset]}
    Path("study.yaml").write_text(json.dumps(config))


def fill_workbook(path: str) -> None:
    """Answer every question of an offline workbook."""
    book = openpyxl.load_workbook(path)
    for _, answer, reference in book["Study"].iter_rows(min_row=2):
        if reference.value:
            answer.value = {"consent": "I agree", "guess": "positive"}.get(reference.value.split("/")[2], 3)
    book.save(path)


def iter_command_names(group: click.Group) -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from (
            (f"{name} {inner}" for inner in iter_command_names(command)) if isinstance(command, click.Group) else [name]
        )


def run_line(line: str) -> None:
    home = ["env", "TELLWHY_HOME=restored"] if line.startswith("restore") else []
    result = subprocess.run([*home, *TELLWHY_COMMAND, *line.split()], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert result.returncode == 0, result.stderr.decode()


def measure_timings() -> dict[str, float]:
    print("Commands not timed:", *(name for name in iter_command_names(main) if f"\n{name}" not in COMMAND_LINES))
    run_line("study status")  # The first command sets the database up.
    times = {}
    for line in COMMAND_LINES.strip().splitlines():
        if line.startswith("study collect"):
            fill_workbook(line.split()[-1])
        times[f"tellwhy {line}"] = measure_seconds(partial(run_line, line))
    return times
