"""The `tellwhy study` commands that create, open, copy, rehearse and delete a study."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from tellwhy.cli.commands.study.group import build_url, load_study, manage_studies, start_django
from tellwhy.cli.commands.verbalize import confirm_cost, parse_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, run_job_with_progress, show_progress_bar

if TYPE_CHECKING:
    from annotation.models import Study

yes_option = click.option("--yes", is_flag=True, help="Send requests to language models without asking.")


def _compute_explanations(study: Study, skip_confirmation: bool) -> None:
    from annotation.services import drafts, validation

    if cost_estimates := drafts.estimate_llm_costs(study):
        click.echo("\n".join(cost_estimates), err=True)
        if not skip_confirmation and sys.stdin.isatty():
            click.confirm("Send them?", abort=True, err=True)
    run_job_with_progress(drafts.compute_explanations(study))
    if issues := validation.find_explanation_issues(study):
        commands = "`tellwhy study replace`"
        if any(issue.is_computable for issue in issues):
            commands = f"`tellwhy study compute` or {commands}"
        click.echo(f"It cannot open until {commands} has mended these:", err=True)
        click.echo(BadInput(*(issue.to_error_detail() for issue in issues)), err=True)


def _print_summary(study: Study) -> None:
    from annotation.design.size_estimation import estimate_study_size
    from annotation.queries.progress import count_included_finishers
    from annotation.queries.slots import count_slots
    from annotation.task_types.registry import DEFAULT_TASK_NAME

    size = estimate_study_size(study)
    state = f"{study.state}, simulated" if study.simulated else study.state
    if study.simulated_by:
        state += f" by {study.simulated_by}"
    task = "" if study.config.task.name == DEFAULT_TASK_NAME else f"{study.config.task.name}, "
    click.echo(f"{study.name}: {state}, {task}{study.config.design}")
    for dataset, shape in zip(study.config.datasets, study.get_dataset_shapes(), strict=True):
        click.echo(f"  {dataset.name}: {shape.item_count:,} items in {', '.join(shape.conditions)}")
    trial_range = str(size.fewest_trials)
    if size.most_trials > size.fewest_trials:
        trial_range += f" to {size.most_trials}"
    click.echo(f"  {size.annotators:,} annotators with {trial_range} trials each")
    if study.state != study.State.DRAFT:
        counts = count_slots(study)
        click.echo(f"  {counts.finished} finished, {counts.working} working, {counts.idle} idle, {counts.free} free")
        if included_count := count_included_finishers(study):
            click.echo(f"  {included_count} of {counts.total} count in the results")
    if size.untestable:
        click.echo(f"  {size.untestable}", err=True)


def _change_state(name: str, state: str) -> Study:
    study = load_study(name)
    from annotation.services.lifecycle import change_state

    if study.state == study.State.DRAFT:
        with show_progress_bar(f"Freezing {name}") as progress:
            change_state(study, state, progress)
    else:
        change_state(study, state)
    _print_summary(study)
    return study


@manage_studies.command("create")
@click.argument("file", type=INPUT_PATH)
@yes_option
def create_draft(file: Path, yes: bool) -> None:
    """Sample items and compute explanations for a study file, and leave a draft."""
    start_django()
    from annotation.config import read_study_config
    from annotation.services.drafts import create_study
    from evaluation.planning import estimate_study_sensitivity

    draft = create_study(read_study_config(file))
    _compute_explanations(draft, yes)
    _print_summary(draft)
    for sensitivity in estimate_study_sensitivity(draft):
        advice = "" if sensitivity.is_sufficient else " `tellwhy power --optimize` finds a better size."
        click.echo(f"  {sensitivity.text}{advice}")


@manage_studies.command("preregister")
@click.argument("name")
@click.option("--out", "output_path", type=OUTPUT_PATH, required=True, help="A .md or .html file.")
def write_preregistration(name: str, output_path: Path) -> None:
    """Write the plan as a document: hypotheses, design, sample size, exclusion rules and analysis."""
    study = load_study(name)
    from evaluation.services import build_preregistration

    document = build_preregistration(study, output_path.suffix.lower())
    with replace_file_atomically(output_path) as temporary_path:
        temporary_path.write_text(document, encoding="utf-8")


@manage_studies.command("compute")
@click.argument("name")
@yes_option
def compute_explanations(name: str, yes: bool) -> None:
    """Compute the explanations that a draft still lacks."""
    _compute_explanations(load_study(name), yes)


@manage_studies.command("replace")
@click.argument("name")
@yes_option
def replace_items(name: str, yes: bool) -> None:
    """Replace a draft's items whose explanation is missing or leaks."""
    draft = load_study(name)
    from annotation.services.replacement import replace_invalid_items

    click.echo(f"Took out {replace_invalid_items(draft)} items.")
    _compute_explanations(draft, yes)
    _print_summary(draft)


@manage_studies.command("pilot")
@click.argument("name")
def start_pilot(name: str) -> None:
    """Start or resume a pilot, and print a link whose answers stay out of the results."""
    click.echo(build_url(_change_state(name, "pilot").join_path))


@manage_studies.command("open")
@click.argument("name")
def open_study(name: str) -> None:
    """Freeze a study, let people join, and print their link."""
    click.echo(build_url(_change_state(name, "open").join_path))


@manage_studies.command("pause")
@click.argument("name")
def pause_study(name: str) -> None:
    """Let nobody new join. Those who have joined can finish."""
    _change_state(name, "paused")


@manage_studies.command("close")
@click.argument("name")
def close_study(name: str) -> None:
    """Take no more answers."""
    _change_state(name, "closed")


@manage_studies.command("status")
@click.argument("name", required=False)
def print_status(name: str | None) -> None:
    """Show the size and progress of one study, or of all."""
    start_django()
    from annotation.models import Study

    for study in [Study.get_by_name(name)] if name else Study.objects.order_by("name"):
        _print_summary(study)


@manage_studies.command("copy")
@click.argument("name")
@click.argument("new_name")
def copy_to_draft(name: str, new_name: str) -> None:
    """Make a new draft with the same plan and items."""
    study = load_study(name)
    from annotation.services.drafts import copy_study

    _print_summary(copy_study(study, new_name, study.owner))


@manage_studies.command("delete")
@click.argument("name")
def remove_study(name: str) -> None:
    """Delete a study that no person has joined or been given a workbook for."""
    study = load_study(name)
    from annotation.services.drafts import delete_study

    delete_study(study)
    click.echo(f"{name} is deleted.")


@manage_studies.command("rehearse")
@click.argument("name")
@click.option("--name", "new_name", help="The name of the copy.")
@click.option("--endpoint", metavar="URL", help="The server of a language model that takes the study.")
@click.option("--model", metavar="NAME", help="The model's name on that server.")
@click.option("--option", "pairs", metavar="KEY=VALUE", multiple=True, help="Such as temperature=1. Repeat for more.")
@click.option("--yes", "-y", is_flag=True, help="Send requests to a language model without asking first.")
def simulate_study(
    name: str, new_name: str | None, endpoint: str | None, model: str | None, pairs: tuple[str, ...], yes: bool
) -> None:
    """Run simulated annotators, or a language model, through a copy."""
    study = load_study(name)
    from annotation.simulation import model_runner, runner

    if options := parse_options(pairs, endpoint=endpoint, model=model):
        chat = model_runner.parse_model_options(options)
        confirm_cost(model_runner.estimate_model_cost(study, chat), yes)
        copy, job = model_runner.submit_model_rehearsal(study, chat, new_name)
        run_job_with_progress(job)
        copy.refresh_from_db()
    else:
        with show_progress_bar(f"Rehearsing {name}") as progress:
            copy = runner.simulate_copy(study, new_name, progress)
    _print_summary(copy)
