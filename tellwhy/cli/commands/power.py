from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corpus.exceptions import BadInput
from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.analyze import parse_measure_range
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, run_job_with_progress

if TYPE_CHECKING:
    from evaluation.power.results import PowerAnalysis


@click.command("power")
@click.argument("study", required=False)
@click.option("--difference", type=float, help="To detect.  [default: 10 points for a percentage, 0.5 for a rating]")
@click.option(
    "--measure",
    metavar="NAME",
    help="A measure of the report or, without STUDY, COLUMN=LOW:HIGH.  [default: the task's first]",
)
@click.option("--baseline", type=float, help="The other condition's mean.  [default: the pilot's, or 75 and 4.6]")
@click.option(
    "--pilot", type=INPUT_PATH, help="An answers table to take the variances from.  [default: the study's pilot]"
)
@click.option("--seconds", type=float, help="For one trial.  [default: the pilot's median, or a guess]")
@click.option("--target", type=float, default=0.8, help="The power to reach.")
@click.option("--dataset", help="Which of the study's datasets.  [default: the first]")
@click.option("--design", help="latin-square (the default), within, between or learn-then-test.")
@click.option(
    "--items", type=click.IntRange(2), help="With --optimize, the most to use.  [default: 80, or with it 2,000]"
)
@click.option("--conditions", type=click.IntRange(2, 50), help="[default: 2]")
@click.option("--trials-per-annotator", type=click.IntRange(1), help="[default: all that the design allows]")
@click.option("--pretest", type=click.IntRange(1), help="The trials before teaching, for --measure gain.")
@click.option("--retest", type=click.Choice(["new", "same"]), help="Whether the test repeats those.  [default: new]")
@click.option("--optimize", is_flag=True, help="Find the design that reaches the target in the fewest paid hours.")
@click.option("--max-minutes", type=float, help="For each annotator, with --optimize.  [default: 30]")
@click.option("--hourly-rate", type=float, help="The pay for an hour, to give the cost.")
@click.option("--apply", "apply_to_draft", is_flag=True, help="Give the draft STUDY the size that is needed.")
@click.option("--copy", "copy_name", metavar="NAME", help="Give that size to a new copy of STUDY.")
@click.option("--seed", type=click.IntRange(0), default=1)
@click.option("--out", "output_path", type=OUTPUT_PATH, help="Also write the result as .json, or the curve as .csv.")
@add_read_options
def estimate_power(
    read_options: ReadOptions,
    study: str | None,
    dataset: str | None,
    pilot: Path | None,
    output_path: Path | None,
    apply_to_draft: bool,
    copy_name: str | None,
    **options: Any,
) -> None:
    """How many annotators are needed to detect a difference between two conditions.

    STUDY is a study's name or a study file. Without it, describe the design with --design, --items, --conditions and
    --trials-per-annotator. A study is sized for its hypotheses, unless you give --measure or --difference.
    """
    from corpus.io.atomic_files import replace_file_atomically
    from corpus.io.tables import write_csv
    from evaluation.readers.answers import read_answers

    if output_path and output_path.suffix.lower() not in (".json", ".csv"):
        raise click.UsageError("--out must end in .json or .csv.")
    if (apply_to_draft or copy_name) and (not study or _is_study_file(study)):
        raise click.UsageError("--apply and --copy need the name of a stored study.")
    arguments = {name: value for name, value in options.items() if value is not None}
    result = _run_power_analysis(
        study, dataset, arguments | {"pilot": pilot and read_answers(pilot, options=read_options)}
    )

    click.echo(f"{result.summary}\n\nAnnotators  Per item  Trials each    Hours    Power    Items")
    for point in result.points:
        power_text = f"{point.power:.0%}" if point.runs else "no test"
        annotations = "".join(f"  {name}" for name in ("needed", "planned") if point == getattr(result, name))
        sizes = f"{point.annotators:10,}{point.annotators_per_item:10,}{point.trials_per_annotator:13,}"
        click.echo(f"{sizes}{point.hours:9,.1f}{power_text:>9}{point.items:9,}{annotations}")
    click.echo("\n" + "\n".join(result.assumptions))
    if output_path and output_path.suffix.lower() == ".csv":
        write_csv(result.curve, output_path)
    elif output_path:
        with replace_file_atomically(output_path) as temporary_path:
            temporary_path.write_text(result.to_json(), encoding="utf-8")
    if study and (apply_to_draft or copy_name):
        _apply_needed_design(study, result, copy_name)


def _is_study_file(study: str) -> bool:
    return Path(study).suffix.lower() in (".yaml", ".yml")


def _apply_needed_design(study_name: str, result: PowerAnalysis, copy_name: str | None) -> None:
    from annotation.models import Study
    from annotation.services import drafts
    from evaluation.planning import DesignSize, apply_design

    if (needed := result.needed) is None:
        raise BadInput("No design reaches the target, so the study stays as it is.", code="target_not_reached")
    size = DesignSize(needed.items, needed.annotators_per_item, needed.trials_per_annotator, result.datasets)
    draft = apply_design(Study.get_by_name(study_name), size, copy_name)
    click.echo(f"\nThe draft {draft.name} now has this design.")
    if drafts.estimate_llm_costs(draft):
        click.echo("Its new items need requests to a language model, which `tellwhy study compute` sends.")
    else:
        run_job_with_progress(drafts.compute_explanations(draft))


def _run_power_analysis(study: str | None, dataset: str | None, arguments: dict[str, Any]) -> PowerAnalysis:
    from evaluation.power.design import PowerDesign
    from evaluation.power.sample_size import compute_design_power, compute_power

    if not study:
        if dataset:
            raise click.UsageError("--dataset needs a STUDY.")
        if "=" in arguments.get("measure", ""):
            arguments["measure"], arguments["measure_range"] = parse_measure_range(arguments["measure"])
        return compute_power(**arguments)
    fixed_options = {"design", "conditions", "trials_per_annotator", "pretest", "retest"}
    if not arguments["optimize"]:
        fixed_options.add("items")
    if design_options := sorted(fixed_options & set(arguments)):
        raise click.UsageError(f"A study has its own design, so leave out --{design_options[0].replace('_', '-')}.")
    if _is_study_file(study):
        return compute_design_power(PowerDesign.from_file(Path(study), dataset), **arguments)

    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from annotation.models import Study
    from evaluation.planning import compute_study_power

    return compute_study_power(Study.get_by_name(study), dataset=dataset, **arguments)
