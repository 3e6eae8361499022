import time

from celery import shared_task

from apps.failures.pending import CHUNK, group_pending

TURN_SECONDS = 1  # as often as the beat comes, so that a backlog takes one thread and not all


@shared_task
def sweep() -> None:
    deadline = time.monotonic() + TURN_SECONDS
    while group_pending() == CHUNK and time.monotonic() < deadline:
        pass
