import click


@click.command("demo")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
def serve_demo(host: str, port: int) -> None:
    """Serve a study of each task to try, and finished ones with simulated annotators."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from console.accounts import create_sign_in_path, get_or_create_first_admin
    from tellwhy.cli.demo import create_demo_studies
    from tellwhy.server import wsgi_server

    study, *other_studies = create_demo_studies()

    def print_links() -> None:
        click.echo("\nTellwhy is running. Ctrl-C stops it.\n")
        admin_path = create_sign_in_path(get_or_create_first_admin())
        click.echo(f"Researcher (this sign-in link works once): {wsgi_server.get_base_url()}{admin_path}")
        click.echo(f"Annotators: {wsgi_server.get_base_url()}{study.join_path}")
        click.echo("\nThe other tasks, as an annotator:")
        for other_study in other_studies:
            click.echo(f"  {other_study.config.task.name}: {wsgi_server.get_base_url()}{other_study.join_path}")

    wsgi_server.run_server(host, port, print_links)
