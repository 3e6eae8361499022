import os
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from apps.home import processes


class Command(BaseCommand):
    help = "Run the web server of a deployment."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default=os.environ.get("OPTIMIZER_BIND", "127.0.0.1"))
        parser.add_argument("--port", type=int, default=os.environ.get("PORT", "8000"))
        parser.add_argument(
            "--processes", type=int, default=1, help=f"of {processes.WEB_THREADS} threads each"
        )

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        processes.web(host, port, options["processes"])
