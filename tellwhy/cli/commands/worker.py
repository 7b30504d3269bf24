import click


@click.command("worker")
@click.option("--processes", type=click.IntRange(1), default=2, help="How many pieces of jobs to run at once.")
@click.option("--ping", is_flag=True, help="Only check that a worker on this machine answers.")
def start_worker(processes: int, ping: bool) -> None:
    """Run jobs as a Celery worker. Needs REDIS_URL."""
    from django.conf import settings
    from django.db import connection

    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    if not settings.REDIS_URL:
        raise click.ClickException("REDIS_URL is not set. Without it, `tellwhy serve` runs the jobs itself.")
    from jobs import celery

    if ping:
        if not celery.ping_worker():
            raise click.ClickException("No worker on this machine answers.")
        return
    connection.close()  # The worker's processes must not share it.
    celery.run_worker(processes)
