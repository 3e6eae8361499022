"""What a job's sample stands for in the agent's real traffic."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from apps.jobs.models import Revision
from apps.jobs.spec import Selection
from apps.traces import volume
from apps.traces.filters import Condition

MONTH = timedelta(days=30)
SHORTEST = timedelta(days=1)  # less says nothing of a month


@dataclass(frozen=True)
class Traffic:
    """The agent's latest 30 days of traces, or as many days as there are."""

    span: timedelta
    traces: int  # that the job could have sampled
    spend: Decimal | None  # on all of the agent's traces; unknown if over a tenth are unpriced

    @property
    def days(self) -> int:
        return round(self.span / timedelta(days=1))

    @property
    def monthly_traces(self) -> int | None:
        return round(self.traces * (MONTH / self.span)) if self.span >= SHORTEST else None


def traffic_of(revision: Revision) -> Traffic:
    job = revision.job
    if not (ends := volume.period(job.project, agent=job.agent)):
        return Traffic(timedelta(0), 0, None)
    first, last = ends
    span = min(MONTH, last - first)
    every = volume.total(job.project, last - span, agent=job.agent)
    recent = Condition(field="time", op="since", value=(last - span).isoformat())
    conditions = [*revision.snapshot.conditions, recent]
    like = Selection(job.project, job.agent, job.baseline_model, job.final_only, conditions, 1)
    spend = every.cost if 10 * every.unpriced <= every.traces else None
    return Traffic(span, like.replayable, spend)
