"""`tellwhy simulatability`: measure how well a second model recovers the prediction from an explanation."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.audit import check_sources, open_stored_dataset, print_table
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, show_progress_bar

if TYPE_CHECKING:
    from verbalizers.audit.simulatability import SimulationResult


@click.command("simulatability")
@click.argument("file", type=INPUT_PATH, required=False)
@click.argument("explanations", type=INPUT_PATH, required=False)
@click.option("--dataset", metavar="NAME", help="Use all that is stored for this dataset, in place of two files.")
@click.option("--model", metavar="NAME", help="Fine-tune this T5, such as google-t5/t5-small. Default: a linear model.")
@click.option("--epochs", type=click.IntRange(1), default=3, help="For a T5.")
@click.option("--folds", type=click.IntRange(2), default=5)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--mask/--no-mask", default=True, help="Mask the classes in EXPLANATIONS first, as a study would.")
@click.option("--out", type=OUTPUT_PATH, help="Also write the figures, as .csv or .json.")
@add_read_options
def report_simulatability(
    read_options: ReadOptions,
    file: Path | None,
    explanations: Path | None,
    dataset: str | None,
    mask: bool,
    out: Path | None,
    **settings: Any,
) -> None:
    """Train a model to tell the prediction from an explanation.

    Gives its cross-validated accuracy from the explanation alone, from the text and the explanation, and from the
    text alone. FILE and EXPLANATIONS are as for audit.
    """
    from corpus.io.atomic_files import replace_file_atomically
    from corpus.metadata import read_meta
    from verbalizers.audit.simulatability import group_by_condition, measure_simulatability

    check_sources(file, explanations, dataset, out)
    if out and out.suffix.lower() not in {".csv", ".json"}:
        raise click.UsageError("--out must end in .csv or .json.")
    with ExitStack() as stack:
        temporary_path = stack.enter_context(replace_file_atomically(out)) if out else None
        progress = stack.enter_context(show_progress_bar("Simulating"))
        if file and explanations:
            meta, options = (
                read_meta(file, read_options.select_table("dataset")),
                read_options.exclude_tables("dataset"),
            )
            results = measure_simulatability(
                file, explanations, meta=meta, read_options=options, masked=mask, progress=progress, **settings
            )
        else:
            stored_dataset = open_stored_dataset(str(dataset))
            from verbalizers.services.audits import simulate_dataset

            results = simulate_dataset(stored_dataset, progress, **settings)
        if temporary_path:
            write_results(results, temporary_path)
    groups = group_by_condition(results)
    rows = [
        [condition, group[0]["n"], group[0]["majority"], *(result["accuracy"] for result in group)]
        for condition, group in groups
    ]
    print_table(["Condition", "Texts", "Majority", "Explanation", "Text + explanation", "Text"], rows)
    for condition, group in groups:
        if skip_reason := group[0]["reason"]:
            click.echo(f"{condition}: {skip_reason}", err=True)


def write_results(results: list[SimulationResult], path: Path) -> None:
    if path.suffix.lower() == ".csv":
        import pandas as pd

        from corpus.io.tables import write_csv

        write_csv(pd.DataFrame(results), path)
    else:
        import orjson

        path.write_bytes(orjson.dumps(results, option=orjson.OPT_INDENT_2))
