"""`tellwhy verbalize`: explain a dataset file or a stored dataset."""

import os
import sys
from gettext import ngettext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.audit import open_stored_dataset
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, run_job_with_progress, show_progress_bar

if TYPE_CHECKING:
    from verbalizers.jsonl_export import ExplanationWriter

Options = dict[str, str]


@click.command("verbalize")
@click.argument("file", type=INPUT_PATH, required=False)
@click.option("--dataset", metavar="NAME", help="Explain a loaded dataset instead of FILE, and store the explanations.")
@click.option(
    "--method", default="template", help="Such as heatmap, rationale, template, concise, llm or llm-grounded."
)
@click.option("--option", "pairs", metavar="KEY=VALUE", multiple=True, help="An option of the method. Repeat for more.")
@click.option("--scores", metavar="NAME", help="The attribution set to explain. Default: the first.")
@click.option("--endpoint", metavar="URL", help="Short for --option endpoint=URL.")
@click.option("--model", metavar="NAME", help="Short for --option model=NAME.")
@click.option(
    "--out", type=OUTPUT_PATH, help="Where to write JSON lines. Without it, those of FILE go to standard output."
)
@click.option("--yes", "-y", is_flag=True, help="Send requests to a language model without asking first.")
@add_read_options
def generate_explanations(
    read_options: ReadOptions,
    file: Path | None,
    dataset: str | None,
    method: str,
    pairs: tuple[str, ...],
    scores: str | None,
    endpoint: str | None,
    model: str | None,
    out: Path | None,
    yes: bool,
) -> None:
    """Turn the saliency maps of FILE into explanations."""
    if (file is None) == (dataset is None):
        raise click.UsageError("Give either FILE or --dataset.")
    options = parse_options(pairs, endpoint=endpoint, model=model)
    if out and out.suffix.lower() in {".csv", ".tsv", ".xlsx", ".gz"}:
        raise click.BadParameter("explanations are written as JSON lines, so end it in .jsonl.", param_hint="--out")
    output_path = None if str(out) == "-" else out
    if file:
        writer = verbalize_file(file, read_options, method, options, scores, output_path, skip_confirmation=yes)
    else:
        writer = verbalize_dataset(str(dataset), method, options, scores, output_path, skip_confirmation=yes)

    if writer.note:
        click.echo(writer.note, err=True)
    success_count = writer.count - len(writer.failures)
    summary = f"{success_count:,} {ngettext('explanation', 'explanations', success_count)}"
    if output_path:
        summary += f" in {output_path}"
    elif dataset:
        summary += " stored"
    click.echo(f"{summary}.", err=True)
    writer.raise_for_failures()


def parse_options(pairs: tuple[str, ...], **shortcuts: str | None) -> Options:
    """Merge the `--option KEY=VALUE` pairs with the options that have flags of their own."""
    options = {key: value.strip() for key, value in shortcuts.items() if value}
    for pair in pairs:
        key, separator, value = (part.strip() for part in pair.partition("="))
        if not (key and separator):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.", param_hint="--option")
        if options.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given twice.", param_hint="--option")
    return options


def confirm_cost(cost: str, skip_confirmation: bool) -> None:
    if cost:
        click.echo(cost, err=True)
        if not skip_confirmation and sys.stdin.isatty():
            click.confirm("Go on?", abort=True, err=True)


def verbalize_file(
    path: Path,
    read_options: ReadOptions,
    method: str,
    options: Options,
    scores: str | None,
    output_path: Path | None,
    *,
    skip_confirmation: bool,
) -> ExplanationWriter:
    from corpus.metadata import read_meta
    from corpus.readers.dataset_reader import read_instances
    from verbalizers.jsonl_export import explain_file, explain_with_progress, open_explanation_writer
    from verbalizers.registry import create_verbalizer
    from verbalizers.score_selection import select_scores

    verbalizer = create_verbalizer(method, options)
    file_meta = read_meta(path, read_options)
    with open_explanation_writer(output_path, verbalizer, scores) as writer:
        if verbalizer.self_contained():
            with show_progress_bar("Explaining") as progress:
                explain_file(path, verbalizer, writer, progress, file_meta, scores=scores)
        else:
            file_instances, meta = read_instances(path, file_meta)
            instances = select_scores(file_instances, verbalizer, scores)
            verbalizer.context(meta)  # Raises for unusable metadata before any paid request is sent.
            confirm_cost(verbalizer.estimate(instances, meta), skip_confirmation)
            with show_progress_bar("Explaining") as progress:
                writer.write_batch(instances, explain_with_progress(instances, meta, verbalizer, progress))
    return writer


def verbalize_dataset(
    dataset_name: str,
    method: str,
    options: Options,
    scores: str | None,
    output_path: Path | None,
    *,
    skip_confirmation: bool,
) -> ExplanationWriter:
    dataset = open_stored_dataset(dataset_name)
    from jobs.queue import submit_job
    from verbalizers.jsonl_export import open_explanation_writer
    from verbalizers.services import sets

    explanation_set = sets.get_or_create_set(dataset, method, options, scores)
    verbalizer = sets.get_set_verbalizer(explanation_set)
    with open_explanation_writer(output_path or Path(os.devnull), verbalizer, scores) as writer:
        confirm_cost(sets.estimate_cost(explanation_set), skip_confirmation)
        job = submit_job(f"Explain {dataset_name} with {verbalizer.name}", sets.build_work_units(explanation_set))
        run_job_with_progress(job)
        sets.export_explanations(explanation_set, writer, summary_only=output_path is None)
    return writer
