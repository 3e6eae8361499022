from celery import shared_task

from apps.alerts import checks
from apps.alerts.channels.delivery import deliver_due


@shared_task
def check_rules() -> None:
    checks.check_due()


@shared_task
def sweep() -> None:
    if checks.any_due():
        check_rules.apply_async(expires=10)


@shared_task
def deliver() -> None:
    """Beat runs it, so each worker runs it once at a time."""
    deliver_due()
