"""Stop when decided: a job's work in rounds. Callers hold the job's lock."""

from django.db.models import Q
from django.utils import timezone

from apps.core.batches import batched
from apps.jobs.models import Job, Revision, Work
from apps.jobs.results import model_results
from apps.jobs.stats.rules import round_size

State = Work.State


def stop_settled(job: Job, revision: Revision) -> int:
    """Skip what is left for each model that has its verdict or is down. Returns how many rows."""
    baseline, *others = model_results(job, revision)
    stopped = [each for each in others if not each.is_open]
    if not any(each.pending for each in others if each.is_open):
        stopped.append(baseline)
    # Between rounds a judgement waits only if it was retried and its replay is reserved.
    left = job.work.filter(state__in=[State.RESERVED, State.WAITING])
    return left.filter(contender__in=[each.contender for each in stopped]).update(
        state=State.SKIPPED
    )


def open_round(job: Job, revision: Revision) -> list[int]:
    """Queue the next traces, in the random order of their sampling. Returns their cases."""
    reserved = job.work.filter(state=State.RESERVED)
    left = job.cases.filter(id__in=reserved.values("case"))
    size = round_size(revision.snapshot.cases.count() - left.count())
    cases = list(left.order_by("trace__sample_key", "id").values_list("id", flat=True)[:size])
    for ids in batched(cases, 500):
        rows = Work.objects.filter(case__in=ids, state=State.RESERVED)
        ready = Q(evaluator=None) | Q(contender__position=0)
        rows.filter(ready).update(state=State.QUEUED, due_at=timezone.now())
        rows.update(state=State.WAITING)
    return cases
