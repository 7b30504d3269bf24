"""Compare a database's applied migrations with those of this version."""

from django.db import connections
from django.db.migrations.executor import MigrationExecutor

from corpus.exceptions import BadInput


def needs_migration(alias: str) -> bool:
    """Raise BadInput if a later version has migrated the database."""
    executor = MigrationExecutor(connections[alias])
    if set(executor.loader.applied_migrations) - set(executor.loader.disk_migrations):
        raise BadInput(
            "A newer version of Tellwhy wrote this database. Upgrade Tellwhy to use it.", code="database_too_new"
        )
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
