"""The ledger against jobs' results. A charge outlives its work, so one without work is no fault."""

from collections.abc import Iterator

from django.db.models import Case, CharField, Exists, F, OuterRef, Value, When
from django.db.models.functions import Cast, Concat

from apps.billing.models import Account, Hold, LedgerEntry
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
    kind = Case(When(evaluator=None, then=Value("replay:")), default=Value("judgement:"))
    key = Concat(Value(f"job:{job.id}:"), kind, Cast("id", CharField()))  # as `Work.key`
    rows = Work.objects.filter(job=job).annotate(work=key)
    charge = LedgerEntry.objects.filter(work_key=OuterRef("work"))
    own = charge.alias(payer=F("hold") + 0).filter(payer=job.hold_id)  # seek by the key
    still_open = planning.open_rows(job)
    unpaid = rows.filter(~Exists(own), state=Work.State.DONE).count()
    unearned = rows.filter(Exists(charge)).exclude(state=Work.State.DONE).count()
    if still_open != job.hold.held:
        yield f"{job.hold.label}: {job.hold.held:,} credits are held for {still_open:,} open rows."
    if unpaid:
        yield f"{job.hold.label}: {unpaid:,} results have no charge."
    if unearned:
        yield f"{job.hold.label}: {unearned:,} charges have no result."
