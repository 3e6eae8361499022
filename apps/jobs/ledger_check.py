"""The ledger against jobs' results. A charge outlives its work, so one without work is no fault."""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef

from apps.billing.models import Account, Hold, LedgerEntry
from apps.core.batches import batched
from apps.jobs import planning
from apps.jobs.models import Job, Work
from apps.scores.models import Score


def check_jobs(account: Account) -> Iterator[str]:
    jobs = Job.objects.filter(project__organization=account.organization_id)
    for job in jobs.select_related("hold"):
        yield from _check_work(job)
    for hold in Hold.objects.filter(account=account, held__gt=0).exclude(
        id__in=jobs.values("hold")
    ):
        yield f"{hold.label}: the job is gone, but holds {hold.held:,} credits."
    scores = Score.objects.filter(
        ~Exists(account.ledger.filter(work_key=OuterRef("key"))),
        trace__project__organization=account.organization_id,
        key__startswith="job:",
    )
    if unpaid := scores.count():
        yield f"{unpaid:,} scores of jobs have no charge."


def _check_work(job: Job) -> Iterator[str]:
    still_open, unpaid, unearned = sum(planning.unplanned(job)), 0, 0
    rows = Work.objects.filter(job=job).only("job", "evaluator", "state")
    for batch in batched(rows.iterator(), 500):
        charges = LedgerEntry.objects.filter(work_key__in=[work.key for work in batch])
        paid = dict(charges.values_list("work_key", "hold"))
        for work in batch:
            done = work.state == Work.State.DONE
            still_open += work.state in Work.OPEN
            unpaid += done and paid.get(work.key) != job.hold_id
            unearned += not done and work.key in paid
    if still_open != job.hold.held:
        yield f"{job.hold.label}: {job.hold.held:,} credits are held for {still_open:,} open rows."
    if unpaid:
        yield f"{job.hold.label}: {unpaid:,} results have no charge."
    if unearned:
        yield f"{job.hold.label}: {unearned:,} charges have no result."
