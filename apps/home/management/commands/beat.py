from typing import Any

from django.core.management.base import BaseCommand

from apps.home import processes


class Command(BaseCommand):
    help = "Run the clock of a deployment, which queues the sweeps."

    def handle(self, **options: Any) -> None:
        processes.Supervisor({"beat": processes.beat}).run()
