"""Queueing a task never fails or holds up its sender.

A message only says that rows are due, and a sweep says so again. So neither a request nor a task
with calls in flight should wait for a broker that is down or silent.
"""

import logging
import threading
from typing import Any

import celery
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

WAIT_SECONDS = 1


class Celery(celery.Celery):
    overdue: threading.Thread | None = None

    def send_task(self, name: str, *args: Any, **options: Any) -> Any:
        send = super().send_task
        if options.get("producer"):  # beat's, which is not to be shared between threads
            return send(name, *args, **options)

        def attempt() -> None:
            try:
                send(name, *args, **options)
            except OperationalError as error:
                logger.warning("%s could not be queued: %s", name, error)

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        if not (self.overdue and self.overdue.is_alive()):
            thread.join(WAIT_SECONDS)
            self.overdue = thread
        return None
