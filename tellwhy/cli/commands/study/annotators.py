"""The `tellwhy study` commands for annotators: invitations, exclusions, payment and workbooks."""

from gettext import ngettext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from tellwhy.cli.commands.study.group import build_url, load_study, manage_studies
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH

if TYPE_CHECKING:
    pass

yes_option = click.option("--yes", is_flag=True, help="Send requests to language models without asking.")


@manage_studies.command("invite")
@click.argument("name")
@click.argument("people", nargs=-1, required=True)
def invite_annotators(name: str, people: tuple[str, ...]) -> None:
    """Print a personal link for each of PEOPLE."""
    study = load_study(name)
    from annotation.services.annotators import create_invitations, get_invitation_warnings

    invitations = create_invitations(study, people)
    for invitation in invitations:
        click.echo(f"{invitation.name}\t{build_url(invitation.path)}")
    for warning in get_invitation_warnings(study, invitations):
        click.echo(warning, err=True)


@manage_studies.command("exclude")
@click.argument("name")
@click.argument("pseudonym", metavar="ANNOTATOR")
@click.option("--reason", default="", help="Why they are left out of the report.")
@click.option("--undo", is_flag=True, help="Count them again.")
def exclude_annotator(name: str, pseudonym: str, reason: str, undo: bool) -> None:
    """Leave an annotator, named by pseudonym, out of the report."""
    study = load_study(name)
    from annotation.services import annotators

    annotator = annotators.get_annotator_by_pseudonym(study, pseudonym)
    if undo:
        annotators.include_annotator(annotator)
    else:
        annotators.exclude_annotator(annotator, reason)
    click.echo(f"Your exclusion of {annotator.pseudonym} is {'undone' if undo else 'stored'}.")
    click.echo(annotators.describe_inclusion(annotator) if undo else annotators.describe_exclusion(annotator), err=True)


@manage_studies.command("include")
@click.argument("name")
@click.argument("pseudonym", metavar="ANNOTATOR")
def include_annotator(name: str, pseudonym: str) -> None:
    """Count an annotator who finished late, or undo an exclusion."""
    study = load_study(name)
    from annotation.services import annotators

    annotator = annotators.get_annotator_by_pseudonym(study, pseudonym)
    annotators.include_annotator(annotator)
    click.echo(annotators.describe_inclusion(annotator))


@manage_studies.command("payments")
@click.argument("name")
@click.option("--out", "output_path", type=OUTPUT_PATH, required=True, help="A .csv file.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["list", "prolific-approvals", "prolific-bonuses"]),
    default="list",
    show_default=True,
    help="Everyone, or what Prolific's bulk forms take.",
)
@click.option("--pilot", is_flag=True, help="In Prolific's formats, the pilot's participants instead.")
def export_payments(name: str, output_path: Path, file_format: str, pilot: bool) -> None:
    """Write who is behind each pseudonym, for paying them."""
    if output_path.suffix.lower() != ".csv":
        raise BadInput(
            f"The list is a .csv file, so it cannot be written as {output_path.name}.", code="unsupported_format"
        )
    study = load_study(name)
    from annotation.prolific.payment_files import build_approval_file, build_bonus_file
    from annotation.queries.payments import build_payment_table
    from corpus.io.tables import write_csv

    if file_format == "list":
        table = build_payment_table(study)
        write_csv(table, output_path)
        row_count = len(table)
    else:
        build_file = build_approval_file if file_format == "prolific-approvals" else build_bonus_file
        text = build_file(study, pilot)
        with replace_file_atomically(output_path) as temporary_path:
            temporary_path.write_bytes(text.encode())
        row_count = len(text.splitlines())
    noun = ngettext("annotator", "annotators", row_count)
    click.echo(f"Listed {row_count:,} {noun} in {output_path}.", err=True)


@manage_studies.command("prolific")
@click.argument("name")
def sync_with_prolific(name: str) -> None:
    """Free the places of submissions that were returned or timed out on Prolific, and list the mismatches."""
    study = load_study(name)
    from annotation.prolific import sync

    mismatches = sync.list_mismatches(sync.sync_submissions(study))
    for mismatch in mismatches:
        click.echo("\t".join(mismatch))
    click.echo(f"{len(mismatches):,} {ngettext('mismatch', 'mismatches', len(mismatches))}.", err=True)


@manage_studies.command("release")
@click.argument("name")
@click.argument("pseudonym", metavar="ANNOTATOR")
def release_slot(name: str, pseudonym: str) -> None:
    """Free the place of an annotator who will not finish."""
    study = load_study(name)
    from annotation.services import annotators

    annotator = annotators.get_annotator_by_pseudonym(study, pseudonym)
    annotators.release_slot(annotator)
    click.echo(f"The place of {annotator.pseudonym} is free. Their answers are kept.")


@manage_studies.command("withdraw")
@click.argument("name")
@click.argument("pseudonym", metavar="ANNOTATOR")
@click.confirmation_option(prompt="This erases their answers for good. Go on?")
def withdraw_annotator(name: str, pseudonym: str) -> None:
    """Erase the answers of an annotator who has asked for it."""
    study = load_study(name)
    from annotation.services import annotators, submissions

    annotator = annotators.get_annotator_by_pseudonym(study, pseudonym)
    submissions.withdraw_annotator(annotator)
    click.echo(f"{annotator.pseudonym} has withdrawn, and their answers are erased.")


@manage_studies.command("workbooks")
@click.argument("name")
@click.option(
    "--out", "output_directory", type=click.Path(file_okay=False, path_type=Path), required=True, help="A folder."
)
@click.option(
    "--count",
    type=click.IntRange(0),
    help="How many places to take. 0 writes the earlier ones again.  [default: every free one]",
)
def export_workbooks(name: str, output_directory: Path, count: int | None) -> None:
    """Write an Excel workbook for each annotator who answers offline."""
    study = load_study(name)
    from annotation.offline.workbook_writer import write_workbook
    from annotation.services.enrollment import allocate_offline_slots

    output_directory.mkdir(parents=True, exist_ok=True)
    new_annotators = [] if count == 0 else allocate_offline_slots(study, count)
    for annotator in new_annotators:
        path = output_directory / f"{annotator.pseudonym}.xlsx"
        if path.exists():
            raise BadInput(
                f"{path} is not of this study. The places are taken: use --count 0 and another folder.",
                code="workbook_exists",
            )
    for annotator in study.annotators.filter(offline=True, state="working"):
        path = output_directory / f"{annotator.pseudonym}.xlsx"
        if not path.exists():  # An existing file may contain answers.
            write_workbook(annotator, path)
            click.echo(path)


@manage_studies.command("collect")
@click.argument("name")
@click.argument("files", nargs=-1, required=True, type=INPUT_PATH)
def import_workbooks(name: str, files: tuple[Path, ...]) -> None:
    """Take in the answers of filled workbooks."""
    study = load_study(name)
    from annotation.offline.workbook_import import import_workbook

    errors = []
    for file in files:
        try:
            click.echo(f"{file.name}: {import_workbook(study, file)}")
        except BadInput as error:
            errors += error.errors
    if errors:
        raise BadInput(*errors)
