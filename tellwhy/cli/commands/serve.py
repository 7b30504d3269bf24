import click


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
def serve_application(host: str, port: int) -> None:
    """Serve the pages and the API, and run background jobs."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from console.accounts import create_sign_in_path, get_admins, get_or_create_first_admin
    from tellwhy.server import wsgi_server

    def print_links() -> None:
        click.echo(f"Serving at {wsgi_server.get_base_url()}")
        if not get_admins().exclude(last_login=None).exists():
            admin_path = create_sign_in_path(get_or_create_first_admin())
            click.echo(f"Sign in as the first admin at {wsgi_server.get_base_url()}{admin_path}")
        else:
            click.echo("For a new sign-in link, run `tellwhy user link` in another terminal.")

    wsgi_server.run_server(host, port, print_links)
