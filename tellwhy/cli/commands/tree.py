"""`tellwhy tree`: export the feature trees of a linear SVM."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.audit import open_stored_dataset
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH

if TYPE_CHECKING:
    from corpus.svm.model import SvmClassifier
    from verbalizers.trees.training_data import TextRow


@click.command("tree")
@click.argument("file", type=INPUT_PATH, required=False)
@click.option(
    "--vocabulary", type=INPUT_PATH, help="The words of a model file, one a line, in the order of its features."
)
@click.option(
    "--first-feature", type=click.IntRange(0, 1), help="The model's feature number for the vocabulary's first word."
)
@click.option("--texts", type=INPUT_PATH, help="Take the example sentences from these texts.")
@click.option("--dataset", metavar="NAME", help="Train on a loaded dataset instead of FILE.")
@click.option(
    "--target",
    type=click.Choice(["prediction", "label"]),
    help="What to train on: by default the predictions where there are any, else the labels.",
)
@click.option("--stop-words", metavar="english|FILE", help="Train without English stop words, or those in a file.")
@click.option(
    "--select", type=click.IntRange(1), metavar="N", help="Train again on the N strongest words of each sign."
)
@click.option("--top", type=click.IntRange(1), metavar="N", default=100, help="Words in each tree.")
@click.option(
    "--similarity",
    type=click.Choice(["bounded", "paper"]),
    default="bounded",
    help="`paper` keeps the signs of the coefficients, and is less stable.",
)
@click.option("--out", type=OUTPUT_PATH, help="A .json, .svg or .html file. Without it, JSON goes to standard output.")
@add_read_options
def export_feature_trees(
    read_options: ReadOptions,
    file: Path | None,
    vocabulary: Path | None,
    first_feature: int | None,
    texts: Path | None,
    dataset: str | None,
    target: str | None,
    stop_words: str | None,
    select: int | None,
    top: int,
    similarity: str,
    out: Path | None,
) -> None:
    """Draw the feature trees of a linear SVM.

    FILE is an SVM-light or LIBSVM model, or labelled texts or a dataset to train one on.
    """
    from corpus.svm.model_readers import is_model_file
    from verbalizers.trees.mindmap import build_feature_trees, check_suffix
    from verbalizers.trees.training_data import read_text_rows

    if (file is None) == (dataset is None) or (dataset and vocabulary):
        raise click.UsageError("Give either FILE, with --vocabulary if it is a model, or --dataset.")
    output_path = None if str(out) == "-" else out
    if output_path:
        check_suffix(output_path.suffix)
    model: Path | SvmClassifier
    if file and (vocabulary or is_model_file(file)):
        if target or stop_words or select:
            raise click.UsageError("--target, --stop-words and --select are for training, and FILE is a trained model.")
        model = file
    else:
        rows = read_text_rows(file, read_options.exclude_tables("texts")) if file else load_stored_rows(str(dataset))
        model = train_classifier(rows, target, stop_words, select)
    example_texts = [row.text for row in read_text_rows(texts, read_options.select_table("texts"))] if texts else None
    mind_map = build_feature_trees(
        model, vocabulary, top=top, similarity=similarity, texts=example_texts, first_feature=first_feature
    )
    if output_path:
        mind_map.save(output_path, f"Feature trees of {file.name if file else dataset}")
    else:
        click.echo(mind_map.to_json().encode(), nl=False)
    for positive, negative in mind_map.pairs:
        click.echo(
            f"Positive and negative tree: {len(positive.words):,} words towards {positive.name}, "
            f"{len(negative.words):,} towards {negative.name}.",
            err=True,
        )
    if mind_map.classifier.held_out:
        click.echo(f"Accuracy: {mind_map.classifier.held_out}.", err=True)


def load_stored_rows(dataset_name: str) -> list[TextRow]:
    from verbalizers.trees.training_data import TextRow

    instances = open_stored_dataset(dataset_name).instances.order_by("position")
    return [TextRow(*values) for values in instances.values_list("text", "label", "prediction")]


def read_stop_words(option: str | None) -> bool | list[str]:
    """Convert --stop-words to the argument of `train_svm`, where True selects the English list."""
    from corpus.io.text_files import read_text

    if not option:
        return False
    if option in ("english", "English"):
        return True
    return read_text(option).split()


def train_classifier(
    rows: list[TextRow], target: str | None, stop_words_option: str | None, select: int | None
) -> SvmClassifier:
    from corpus.svm.training import train_svm
    from verbalizers.trees.training_data import select_training_data

    stop_words = read_stop_words(stop_words_option)
    data = select_training_data(rows, target)
    skipped_note = f" ({data.skipped_count:,} more have none)" if data.skipped_count else ""
    click.echo(f"Training on the {data.target}s of {len(data.texts):,} texts{skipped_note}.", err=True)
    return train_svm(data.texts, data.classes, stop_words=stop_words, select=select)
