from pathlib import Path

import click

from corpus.exceptions import BadInput
from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.export import OUT_OPTION_HELP, figure_option
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, show_progress_bar


def parse_measure_range(value: str) -> tuple[str, tuple[float, float]]:
    column, _, bounds = value.rpartition("=")
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        raise click.UsageError(f"--measure must be COLUMN=LOW:HIGH, such as importance=1:7, got {value!r}.") from None
    return column, (low, high)


@click.command("analyze")
@click.argument("answers", type=INPUT_PATH, nargs=-1, required=True)
@click.option("--out", "output_paths", type=OUTPUT_PATH, multiple=True, help=OUT_OPTION_HELP)
@click.option("--columns", type=INPUT_PATH, help="A YAML file that says which column of your sheets is which.")
@click.option("--predictions", type=INPUT_PATH, help="A table or a dataset with each item's prediction and label.")
@click.option(
    "--questionnaire", type=INPUT_PATH, help="A table with the columns annotator, condition, question and value."
)
@click.option("--by", multiple=True, metavar="COLUMN", help="Break the results down by this column too.")
@click.option("--class", "classes", multiple=True, help="A class that can be guessed although no item has it.")
@click.option(
    "--task",
    metavar="NAME",
    help="simulation, decision, rating, comparison or counterfactual.  [default: the column `task`, or simulation]",
)
@click.option(
    "--measure", "measures", multiple=True, metavar="COLUMN=LOW:HIGH", help="Make a column of numbers a measure."
)
@figure_option
@add_read_options
def analyze_answers(
    read_options: ReadOptions,
    answers: tuple[Path, ...],
    output_paths: tuple[Path, ...],
    columns: Path | None,
    predictions: Path | None,
    questionnaire: Path | None,
    by: tuple[str, ...],
    classes: tuple[str, ...],
    task: str | None,
    measures: tuple[str, ...],
    figure: str,
) -> None:
    """Write the report for tables of ANSWERS, or for a supplement. Without --out, print the main findings."""
    from evaluation.exporters import registry
    from evaluation.exporters.supplement import SOURCE_TABLE_NAMES, AnalysisInput, read_supplement
    from evaluation.readers.answers import read_answers
    from evaluation.readers.questionnaire import read_questionnaire
    from evaluation.report import analysis
    from evaluation.report.findings import format_findings

    for output_path in output_paths:
        registry.get_export_format(output_path)
    sources: AnalysisInput
    if answers[0].suffix.lower() != ".zip":
        sources = {
            "answers": read_answers(answers, columns, predictions, read_options.exclude_tables("questionnaire")),
            "classes": classes,
        }
    elif len(answers) > 1 or columns or predictions:
        raise BadInput(
            "A supplement is read by itself. Unpack it to use its answers with other files.",
            code="supplement_with_other_files",
        )
    else:
        sources = read_supplement(answers[0])
    if questionnaire:
        sources["questionnaire"] = read_questionnaire(
            questionnaire, sources["answers"], read_options.select_table("questionnaire")
        )
    sources["task"], sources["measures"] = task, dict(map(parse_measure_range, measures))
    sources["by"] = [*sources.get("by", ()), *by]
    with show_progress_bar("Report") as progress:
        report = analysis.analyze(**sources, progress=progress)
    for note in report.notes:
        click.echo(note, err=True)
    for output_path in output_paths:
        with show_progress_bar(output_path.name) as progress:
            registry.write_report(
                report,
                output_path,
                figure,
                progress,
                {name: sources[name] for name in SOURCE_TABLE_NAMES if name in sources},
            )
    if not output_paths:
        click.echo(format_findings(report))
