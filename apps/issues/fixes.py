"""Whether a fix holds: which traces come after it, and how many there have been."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, QuerySet
from django.utils import timezone

from apps.issues import releases
from apps.issues.evidence import agents_of, deciding_evals, failures_of, passed
from apps.issues.models import Issue
from apps.traces.models import Trace

CLOCK_TOLERANCE = timedelta(minutes=5)
AWAITS_RELEASE = timedelta(days=7)
MAX_COUNTED = 10_000


class Fix:
    """The latest fix of an issue, with what is known of the named releases."""

    def __init__(self, issue: Issue, names: Iterable[str]) -> None:
        assert issue.fixed_at
        self.at, self.release = issue.fixed_at, issue.fixed_in
        self.last_trace_id = issue.last_trace_id
        names = {self.release, *names} if self.release else ()
        self.starts = releases.first_seen(issue.project_id, names)

    @property
    def awaits_release(self) -> bool:
        return bool(self.release) and self.release not in self.starts

    def is_in(self, release: str) -> bool:
        """Whether a trace of this release should have the fix, as far as its release tells."""
        if not self.release or not release or release == self.release:
            return True
        start = self.starts.get(release)
        if not start:
            return False
        if not self.awaits_release:
            return start > self.starts[self.release]
        # A release that never comes, mistyped or skipped, must not silence the issue for good.
        return start > self.at and timezone.now() > self.at + AWAITS_RELEASE

    def precedes(self, trace: Trace) -> bool:
        # What was here before the fix began before it, whatever its sender's clock says.
        arrived_after = trace.id > self.last_trace_id
        return arrived_after and _latest_start(trace) > self.at and self.is_in(trace.release)


def _latest_start(trace: Trace) -> datetime:
    """A start far in our future is not believed: the trace has ended by now."""
    now = timezone.now()
    if trace.started_at <= now + CLOCK_TOLERANCE:
        return trace.started_at
    ran = min(trace.latency_ms or 0, AWAITS_RELEASE / timedelta(milliseconds=1))
    return now - timedelta(milliseconds=ran)


@dataclass
class Holding:
    traces: int  # of the issue's agents, that began after the fix and should have it
    passed: int | None  # of those, how many passed the issue's evals, if it is theirs
    older: int  # traces since then of releases without the fix
    older_failing: int
    is_capped: bool  # only the latest `MAX_COUNTED` traces were counted
    awaits_release: bool


def holding(issue: Issue) -> Holding:
    since = {"started_at__gt": issue.fixed_at}
    traffic = Trace.objects.filter(
        project=issue.project_id, agent__in=agents_of(issue), id__gt=issue.last_trace_id, **since
    ).exclude(status=Trace.Status.RUNNING)
    latest = Trace.objects.filter(id__in=traffic.order_by("-started_at").values("id")[:MAX_COUNTED])
    counts, evals = _per_release(latest), deciding_evals(issue)
    fix = Fix(issue, counts)

    def with_fix(counts: dict[str, int]) -> int:
        return sum(count for release, count in counts.items() if fix.is_in(release))

    older = [release for release in counts if not fix.is_in(release)]
    failing = failures_of(issue).filter(trace__gt=issue.last_trace_id, release__in=older, **since)
    return Holding(
        traces=with_fix(counts),
        passed=with_fix(_per_release(latest.filter(passed(evals)))) if evals else None,
        older=sum(counts.values()) - with_fix(counts),
        older_failing=failing.values("trace").distinct().count(),
        is_capped=sum(counts.values()) == MAX_COUNTED,
        awaits_release=fix.awaits_release,
    )


def _per_release(traces: QuerySet[Trace]) -> dict[str, int]:
    return dict(traces.values_list("release").annotate(Count("id")))
