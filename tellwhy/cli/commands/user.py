import click


@click.group("user")
def manage_users() -> None:
    """Add admins and researchers, and print their sign-in links."""


@manage_users.command("add")
@click.argument("name")
@click.option("--admin", is_flag=True, help="Lets them manage users and datasets, and see every study.")
@click.pass_context
def create_user(context: click.Context, name: str, admin: bool) -> None:
    """Add a user and print their one-time sign-in link."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from console.accounts import add_user

    context.invoke(print_sign_in_link, name=add_user(name, admin=admin).username)


@manage_users.command("link")
@click.argument("name", required=False)
def print_sign_in_link(name: str | None) -> None:
    """Print a fresh one-time sign-in link, by default for the first admin."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from console.accounts import create_sign_in_path, get_or_create_first_admin, get_user
    from tellwhy.server.wsgi_server import get_base_url

    click.echo(get_base_url() + create_sign_in_path(get_user(name) if name else get_or_create_first_admin()))
