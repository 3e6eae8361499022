from argparse import ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from apps.home import processes


def queue_threads(text: str) -> dict[str, int]:
    threads = {}
    for item in text.split(","):
        queue, _, count = item.strip().partition("=")
        if queue not in settings.QUEUE_THREADS:
            raise ArgumentTypeError(f"the queues are {', '.join(settings.QUEUE_THREADS)}")
        if count and not (count.isdecimal() and int(count)):
            raise ArgumentTypeError("a queue takes 1 thread or more, as in jobs=12")
        threads[queue] = int(count or settings.QUEUE_THREADS[queue])
    return threads


class Command(BaseCommand):
    help = "Run a worker of a deployment, with a process for each queue."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--queues",
            type=queue_threads,
            default=settings.QUEUE_THREADS,
            help="only these, each with its number of threads if you like: sweeps,jobs=12",
        )

    def handle(self, *, queues: dict[str, int], **options: Any) -> None:
        processes.Supervisor(processes.workers(queues)).run()
