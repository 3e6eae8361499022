from datetime import timedelta
from typing import Any

from celery import shared_task
from django.db import transaction
from django.utils import timezone

from apps.jobs.batching.steps import advance_batch
from apps.jobs.models import Batch, Contender, Job, ReportPart
from apps.jobs.repricing import price_unpriced_answers
from apps.jobs.running.turn import JobTurn
from apps.jobs.stored import catch_up_if_due
from apps.providers.models import Price

REPRICE_AGAIN = timedelta(minutes=5)


@shared_task
def run_job(job_id: int) -> None:
    JobTurn(job_id, lambda: run_job.apply_async((job_id,), expires=30)).take()


@shared_task
def run_batch(batch_id: int) -> None:
    advance_batch(batch_id)


@shared_task
def sum_up(part_id: int) -> None:
    catch_up_if_due(part_id)


@shared_task
def reprice(project_id: int, model: str) -> None:
    asked = Price.objects.filter(connection__project=project_id, model=model)
    asked = asked.filter(reprice_at__lte=timezone.now() + REPRICE_AGAIN)  # not while this runs
    price_unpriced_answers(project_id, model)
    asked.update(reprice_at=None)


def on_price_saved(instance: Price, **kwargs: Any) -> None:
    project_id = instance.connection.project_id
    if Contender.objects.filter(job__project=project_id, model=instance.model).exists():
        _ask_to_reprice(instance)


def _ask_to_reprice(price: Price) -> None:
    Price.objects.filter(id=price.id).update(reprice_at=timezone.now() + REPRICE_AGAIN)
    transaction.on_commit(lambda: reprice.delay(price.connection.project_id, price.model))


@shared_task
def sweep() -> None:
    """Queue what is due and that no live task holds, so a lost message or worker only delays it."""
    kinds: list[tuple[Any, Any]] = [
        (Job.objects, run_job),
        (Batch.objects, run_batch),
        (ReportPart.objects, sum_up),
    ]
    for rows, task in kinds:
        for row_id in rows.filter(due_at__lte=timezone.now()).values_list("id", flat=True):
            task.apply_async((row_id,), expires=30)
    for price in Price.objects.filter(reprice_at__lte=timezone.now()):
        _ask_to_reprice(price)
