"""The `tellwhy` command. A subcommand's module is imported on first use."""

import atexit
import gc
import re
from pkgutil import resolve_name
from typing import Any

import click

from corpus.exceptions import BadInput

COMMANDS = {
    "analyze": "tellwhy.cli.commands.analyze.analyze_answers",
    "audit": "tellwhy.cli.commands.audit.audit_explanations",
    "backup": "tellwhy.cli.commands.backup.create_backup",
    "demo": "tellwhy.cli.commands.demo.serve_demo",
    "examples": "tellwhy.cli.commands.examples.copy_example_files",
    "explain": "tellwhy.cli.commands.explain.explain",
    "explanations": "tellwhy.cli.commands.explanations.manage_explanation_sets",
    "export": "tellwhy.cli.commands.export.export_results",
    "import": "tellwhy.cli.commands.import_explanations.import_table",
    "load": "tellwhy.cli.commands.load.load",
    "power": "tellwhy.cli.commands.power.estimate_power",
    "restore": "tellwhy.cli.commands.restore.restore_installation",
    "serve": "tellwhy.cli.commands.serve.serve_application",
    "simulatability": "tellwhy.cli.commands.simulatability.report_simulatability",
    "study": "tellwhy.cli.commands.study.manage_studies",
    "tree": "tellwhy.cli.commands.tree.export_feature_trees",
    "user": "tellwhy.cli.commands.user.manage_users",
    "verbalize": "tellwhy.cli.commands.verbalize.generate_explanations",
    "worker": "tellwhy.cli.commands.worker.start_worker",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Python decodes bytes that are not UTF-8 to lone surrogates. They may name a file, but cannot be stored.
        ctx.meta["invalid_arguments"] = [argument for argument in args if re.search("[\udc80-\udcff]", argument)]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits silently when the pipe's reader has closed it.
        except (BadInput, OSError) as error:
            raise click.ClickException(str(error)) from error
        except (ValueError, TypeError) as error:
            if not ctx.meta["invalid_arguments"]:
                raise
            argument = click.format_filename(ctx.meta["invalid_arguments"][0])
            raise click.ClickException(
                f"The argument {argument!r} is not valid UTF-8. Retype it, or rename the file."
            ) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="tellwhy")
def main() -> None:
    """Find out whether people understand a text classifier's explanations."""
    # Commands create few reference cycles, and the default collection costs a fifth of their time, mostly at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
