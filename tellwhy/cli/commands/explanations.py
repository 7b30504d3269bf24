"""`tellwhy explanations`: list and delete the stored explanation sets of a dataset."""

import click

from tellwhy.cli.commands.audit import open_stored_dataset, print_table

dataset_option = click.option("--dataset", required=True, metavar="NAME", help="A loaded dataset.")


@click.group("explanations")
def manage_explanation_sets() -> None:
    """List and delete a dataset's explanation sets."""


@manage_explanation_sets.command("list")
@dataset_option
def list_sets(dataset: str) -> None:
    """List the stored sets, with their ids."""
    stored_dataset = open_stored_dataset(dataset)
    from verbalizers.services import sets

    rows = []
    for stored_set in sets.list_sets_with_counts(stored_dataset).exclude(method="none"):
        options = " ".join(f"{key}={value}" for key, value in sets.get_non_default_options(stored_set).items())
        counts = [stored_set.done, stored_set.failed]  # type: ignore[attr-defined]
        rows.append([stored_set.pk, stored_set.name, stored_set.score_set_name or None, options or None, *counts])
    print_table(["Id", "Set", "Scores", "Options", "Explained", "Failed"], rows)


@manage_explanation_sets.command("delete")
@click.argument("reference", metavar="NAME_OR_ID")
@dataset_option
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def delete_set(reference: str, dataset: str, yes: bool) -> None:
    """Delete a set that no study uses, with its explanations."""
    stored_dataset = open_stored_dataset(dataset)
    from verbalizers.services import sets

    stored_set = sets.find_set(stored_dataset, reference)
    if not yes:
        click.confirm(f"Delete the set {stored_set.name} of {stored_dataset.name}?", abort=True)
    sets.delete_set(stored_set)
    click.echo(f"The set {stored_set.name} is deleted.")
