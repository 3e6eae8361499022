import time

from celery import shared_task

from apps.issues import figures

TURN_SECONDS = 1.5  # less than the beat, so that turns do not pile up


@shared_task
def sweep() -> None:
    """What is left when time is up stays due, and is the longest waiting next time."""
    deadline = time.monotonic() + TURN_SECONDS
    for issue in figures.due():
        if time.monotonic() > deadline:
            break
        figures.recount(issue)
