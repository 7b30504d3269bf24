"""Importing the command modules registers their commands with the group."""

from tellwhy.cli.commands.study import annotators, lifecycle
from tellwhy.cli.commands.study.group import manage_studies

__all__ = ["annotators", "lifecycle", "manage_studies"]
