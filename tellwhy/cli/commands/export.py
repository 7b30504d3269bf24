from pathlib import Path

import click

from tellwhy.cli.terminal import OUTPUT_PATH, show_progress_bar

OUT_OPTION_HELP = (
    "Its ending chooses what is written. .xlsx or .json: the report. .csv: the answers table. .tex: tables. "
    ".svg, .pdf or .png: a figure. .zip: a supplement for a paper. May be repeated."
)
figure_option = click.option(
    "--figure",
    type=click.Choice(["means", "differences", "ratings", "questionnaire"]),
    default="means",
    help="What a .svg, .pdf or .png shows.",
)


@click.command("export")
@click.argument("name")
@click.option("--out", "output_paths", type=OUTPUT_PATH, multiple=True, help=OUT_OPTION_HELP)
@figure_option
@click.option("--pilot", is_flag=True, help="Use the pilot's answers, and only those.")
def export_results(name: str, output_paths: tuple[Path, ...], figure: str, pilot: bool) -> None:
    """Write a study's results. Without --out, print the main findings."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from annotation.models import Study
    from evaluation.cache import ReportCache
    from evaluation.report.findings import format_findings
    from evaluation.services import export_study, get_study_report

    study = Study.get_by_name(name)
    if output_paths and not ReportCache(study, pilot).answer_count:
        subject = f"the pilot of {name}" if pilot else name
        click.echo(f"Nobody has answered {subject} yet, so there are no results.", err=True)
    for output_path in output_paths:
        with show_progress_bar(output_path.name) as progress:
            export_study(study, output_path, pilot, figure, progress)
    if not output_paths:
        click.echo(format_findings(get_study_report(study, pilot)))
