"""The `tellwhy study` group. Modules that need the database are imported after Django is initialized."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from annotation.models import Study

yes_option = click.option("--yes", is_flag=True, help="Send requests to language models without asking.")


@click.group("study")
def manage_studies() -> None:
    """Create a study, open it and look after it."""


def start_django() -> None:
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()


def load_study(name: str) -> Study:
    start_django()
    from annotation.models import Study

    return Study.get_by_name(name)


def build_url(path: str) -> str:
    from tellwhy.server.wsgi_server import get_base_url

    return get_base_url() + path
