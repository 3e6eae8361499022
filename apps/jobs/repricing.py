"""A price that is set after a job has run still settles which model is cheaper."""

from django.db import transaction

from apps.core import bulk
from apps.core.batches import batched
from apps.jobs import queue
from apps.jobs.models import Job, Work
from apps.jobs.running.prepare import Preparer


def price_unpriced_answers(project_id: int, model: str) -> None:
    for job in Job.objects.filter(project=project_id, contenders__model=model).distinct():
        judged = job.work.filter(evaluator__isnull=False, state=Work.State.DONE)
        unpriced = judged.filter(contender__model=model, answer_cost=None)
        preparer = Preparer(job)
        for ids in batched(unpriced.values_list("id", flat=True), 200):
            rows = [vars(attempt.work) for attempt in preparer.attempts(ids)]
            bulk.update(Work, rows, ["answer_cost", "cost_is_estimate"])
        with transaction.atomic():
            for locked in Job.objects.filter(id=job.id).select_for_update(no_key=True):
                queue.restate(locked)
