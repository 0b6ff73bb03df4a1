"""`manage.py hookline ...`: the `hookline` command, with the project's settings."""

import os
import sys
from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from hookline.cli import main


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run any `hookline` command with this project's settings."
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        # Workers are processes of their own, and must find the project as manage.py does.
        folders = [sys.path[0], os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        main(argv[2:], prog_name="manage.py hookline")

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def handle(self, *args: str, **_: Any) -> None:
        """For `call_command`."""
        main(args, prog_name="manage.py hookline", standalone_mode=False)
