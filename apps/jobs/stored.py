"""Keep an ended job's report with it, and drop it whenever its results change.

A running job has no parts. An ended one has its current summary, or else a note that the summary
is due. That row is replaced at each change, so it also tells whether a sum is still current.
"""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from apps.core import bulk
from apps.jobs.models import Job, ReportPart, Revision
from apps.jobs.summing import SUMMARY, Parts, sum_up

AT_ONCE = 2000  # traces; a worker sums up a larger job again, so that no request waits for it
DUE = "due"
SUMMING = timedelta(minutes=2)  # then another worker tries


def _parts(job: Job) -> QuerySet[ReportPart]:
    return ReportPart.objects.filter(revision__job=job)


def forget(job: Job) -> None:
    """The caller holds the job's lock."""
    _parts(job).delete()


def renew(job: Job) -> str:
    """Call it under the job's lock, before its state changes. Returns the headline, if known."""
    forget(job)
    revision = job.current()
    if job.state == Job.State.RUNNING or revision.size() <= AT_ONCE:
        return _save(revision, sum_up(job, revision))
    revision.parts.create(name=DUE, data={}, due_at=timezone.now())
    return ""


def catch_up(revision: Revision) -> Parts:
    """Sum up a revision that has no stored report, and store it unless the job has moved on."""
    marks = _parts(revision.job).filter(name__in=[DUE, SUMMARY])
    seen = list(marks.values_list("id", flat=True))
    job = Job.objects.get(id=revision.job_id)  # after the marks, as all that the sum reads
    parts = sum_up(job, revision)
    with transaction.atomic():
        job.lock()
        is_unchanged = marks.filter(id__in=seen).exists()
        if is_unchanged and not revision.parts.filter(name=SUMMARY).exists():
            headline = _save(revision, parts)
            if revision.parts.filter(name=DUE).delete()[0]:
                Job.objects.filter(id=job.id).update(headline=headline)
    return parts


def catch_up_if_due(part_id: int) -> None:
    due = ReportPart.objects.filter(id=part_id)
    if due.filter(due_at__lte=timezone.now()).update(due_at=timezone.now() + SUMMING):
        for part in due.select_related("revision__job"):
            with suppress(Job.DoesNotExist, Http404):  # it was deleted meanwhile
                catch_up(part.revision)


def _save(revision: Revision, parts: Parts) -> str:
    rows = (
        {"revision_id": revision.id, "name": name, "data": data} for name, data in parts.items()
    )
    bulk.insert(ReportPart, rows)
    return parts[SUMMARY]["advice"]["headline"]
