from dataclasses import replace
from pathlib import Path

import click

from corpus.attribution.options import ATTRIBUTION_METHODS, DEFAULT_STEPS, ExplainOptions
from corpus.io.column_roles import ReadOptions
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, show_progress_bar


@click.command("explain")
@click.argument("texts", type=INPUT_PATH)
@click.option("--model", required=True, help="A Hugging Face classifier's name or folder, or `svm` to train one.")
@click.option(
    "--out", type=OUTPUT_PATH, required=True, help="The dataset to write (.jsonl). Its .meta.yaml goes beside it."
)
@click.option(
    "--method",
    "methods",
    type=click.Choice(ATTRIBUTION_METHODS),
    multiple=True,
    help="Repeat for several attribution sets. Default: integrated-gradients.",
)
@click.option("--counterfactuals", is_flag=True, help="Add a random edit of each text, with the prediction for it.")
@click.option("--steps", type=click.IntRange(2, 1000), default=DEFAULT_STEPS, help="Steps of Integrated Gradients.")
@add_read_options
def explain(
    read_options: ReadOptions,
    texts: Path,
    model: str,
    out: Path,
    methods: tuple[str, ...],
    counterfactuals: bool,
    steps: int,
) -> None:
    """Compute predictions and attributions for plain texts.

    TEXTS is a table or JSON with `text`, and optionally `id`, `label`, `text_pair` and other columns.
    """
    from pydantic_core import to_json

    from corpus.attribution.pipeline import SVM_MODEL_NAME, explain_file
    from corpus.instances import READ_SETTINGS, Meta
    from corpus.io.atomic_files import replace_file_atomically
    from corpus.metadata import read_meta, write_meta
    from corpus.paths import get_meta_path

    if out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".gz"):
        raise click.ClickException("The dataset is written as JSON lines. Give --out the suffix .jsonl.")
    # An existing meta file of the output may have been edited, so it takes precedence over that of the texts.
    existing_meta, meta = read_meta(out), read_meta(texts, read_options)
    if existing_meta != Meta():
        meta = replace(existing_meta, **{key: getattr(meta, key) for key in READ_SETTINGS})
    # The texts' read settings would misread the output, and removing them would misread the texts.
    if get_meta_path(out).resolve() == get_meta_path(texts).resolve() and existing_meta.columns:
        raise click.ClickException("The output would share the texts' meta file and its `columns`. Rename --out.")
    options = ExplainOptions(methods, counterfactuals, steps)
    with replace_file_atomically(out) as temporary_path, temporary_path.open("wb") as file:
        with show_progress_bar(f"Explain {texts.name}") as report_progress:
            explained = explain_file(texts, model, meta=meta, options=options, progress=report_progress)
            for record in explained.records:
                file.write(to_json(record) + b"\n")
        is_regular_file = temporary_path != out  # A device, such as /dev/stdout, gets no meta file.
        if is_regular_file and explained.meta != existing_meta.without_read_settings():
            write_meta(out, replace(explained.meta, **{key: getattr(existing_meta, key) for key in READ_SETTINGS}))
    click.echo(f"Wrote {explained.size:,} instances to {out}.", err=True)
    if explained.accuracy is not None:
        label = "Held-out accuracy" if model.lower() == SVM_MODEL_NAME else "Accuracy"
        click.echo(f"{label}: {explained.accuracy:.1%}.", err=True)
    if generator := explained.generator:
        click.echo(f"{generator.flip_count:,} of {generator.edit_count:,} edits change the prediction.", err=True)
