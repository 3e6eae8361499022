"""Failures after which more calls would be in vain, and the rows that end with them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from apps.core.text import storable
from apps.jobs.models import Job, Work
from apps.providers.outcomes import STOPS_CONNECTION, Failure, Reason, Reply

State = Work.State

# Gateways also answer 404 to a single request that no host of the model can take.
NOT_FOUND_IN_A_ROW = 20


@dataclass(frozen=True)
class Stop:
    failure: Failure
    called_at: datetime

    @property
    def is_for_all_models(self) -> bool:
        """Or else only the judge is missing."""
        return self.failure.reason in STOPS_CONNECTION


class Stops:
    """Those that one turn has met, by connection."""

    def __init__(self) -> None:
        self.known: dict[int, Stop] = {}
        self.fresh: dict[int, Stop] = {}  # not yet applied to the job's rows
        self.judge_not_found = 0

    def heed(self, connection_id: int, reply: Reply, *, is_judge: bool) -> Stop | None:
        reason = reply.failure and reply.failure.reason
        if is_judge:
            self.judge_not_found = self.judge_not_found + 1 if reason == Reason.NOT_FOUND else 0
        is_missing = is_judge and self.judge_not_found >= NOT_FOUND_IN_A_ROW
        if not reply.failure or not (is_missing or reason in STOPS_CONNECTION):
            return None
        stop = Stop(reply.failure, timezone.now() - timedelta(milliseconds=reply.latency_ms or 0))
        self.known[connection_id] = self.fresh[connection_id] = stop
        return stop


def fail_unstarted(job: Job, rows: QuerySet[Work], stops: dict[int, Stop]) -> int:
    """Returns how many failed. The caller holds the job's lock."""
    return sum(
        _fail(job, rows.filter(owner=""), connection_id, stop)
        for connection_id, stop in stops.items()
        if stop.called_at >= job.admitted_at  # or else an edit or a retry may have mended it
    )


def _fail(job: Job, unstarted: QuerySet[Work], connection_id: int, stop: Stop) -> int:
    ending = {
        "state": State.ERRORED,
        "due_at": None,
        "error": stop.failure.reason,
        "error_detail": storable(stop.failure.detail),
    }
    queued, waiting = (unstarted.filter(state=state) for state in (State.QUEUED, State.WAITING))
    failed = 0
    if stop.is_for_all_models:
        # Replays first, so that their judgements name the step that failed.
        failed += queued.filter(connection=connection_id).update(**ending)
        replay = Work.objects.filter(
            case=OuterRef("case"), contender=OuterRef("contender"), evaluator=None
        )
        orphans = waiting.filter(Exists(replay.filter(state=State.ERRORED)))
        failed += orphans.update(replay_failed=True, **ending)
        # One whose replay is in flight on this connection will fail with it.
        waiting = waiting.exclude(contender__connection=connection_id)
    if job.current().evaluator.judge_connection_id == connection_id:
        # Replays on other connections too: they would be paid for, and could not be scored.
        failed += waiting.update(**ending) + queued.update(**ending)
    return failed
