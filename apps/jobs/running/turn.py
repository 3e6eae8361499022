"""A turn at a job's replays and judgements."""

import math
import time
from collections.abc import Callable
from decimal import Decimal

from django.db.models import QuerySet

from apps.jobs.models import Job, Work
from apps.jobs.running.attempt import Attempt
from apps.jobs.running.prepare import Preparer
from apps.jobs.running.record import plan_more, record
from apps.jobs.running.stops import Stops
from apps.providers.outcomes import Reply
from apps.providers.sharing import Worker
from apps.providers.turns import Call, Turn


class JobTurn(Turn[Attempt]):
    """`watch` is called whenever results may have been stored."""

    def __init__(
        self,
        job_id: int,
        invite: Callable[[], object] = lambda: None,
        *,
        watch: Callable[[], object] = lambda: None,
        worker: Worker | None = None,
    ) -> None:
        super().__init__(f"job {job_id}", Job.objects.filter(id=job_id), invite, worker)
        self.job_id, self.watch, self.stops = job_id, watch, Stops()
        self.is_planning, self.plan_at = False, -math.inf

    def begin(self) -> QuerySet[Work] | None:
        if not (job := self.holder.first()):
            return None
        self.preparer = Preparer(job)
        return Work.objects.filter(job=self.job_id)

    def lock(self) -> None:
        list(Job.objects.filter(id=self.job_id).select_for_update(no_key=True).values("id"))

    def renew(self) -> None:
        """Also picks up what an edit has added."""
        super().renew()
        self.is_planning = self.holder.exclude(unplanned_from=None).exists()
        for connection in self.preparer.connections():
            self.lane(connection)

    def is_occupied(self) -> bool:
        return self.is_planning or super().is_occupied()

    def refill(self) -> bool:
        if self.is_planning and (started := time.monotonic()) >= self.plan_at:
            self.is_planning = plan_more(self.job_id, self.stops.known)
            self.plan_at = started + 3 * (time.monotonic() - started)  # the rest is for others
        for connection_id, lane in self.lanes.items():
            # In bulk, unless the lane would otherwise run dry.
            if lane.room > (lane.limit // 4 if lane.waiting else 0):
                claimed = self.claim(lane.room, connection=connection_id)
                for attempt in self.preparer.attempts(claimed) if claimed else []:
                    calls = [
                        Call(attempt.work.id, name, connection_id, attempt.model, request)
                        for name, request in attempt.requests.items()
                    ]
                    self.hold(attempt.work.id, attempt, calls)
        self.watch()
        return False

    def is_wanted(self, item: Attempt) -> bool:
        return not item.failure

    def receive(self, item: Attempt, call: Call, reply: Reply) -> None:
        item.receive(call.name, reply)
        if not (stop := self.stops.heed(call.connection_id, reply, is_judge=bool(item.evaluator))):
            return
        for connection_id, lane in self.lanes.items():
            if connection_id == call.connection_id and stop.is_for_all_models:
                for attempt in self.hand_back(lane):
                    attempt.failure = stop.failure
            elif item.evaluator:
                self.hand_back(lane)

    def save(self, items: list[Attempt], costs: list[Decimal | None]) -> None:
        before = [dict(vars(attempt.work)) for attempt in items]
        try:
            record(self.job_id, self.owner, items, costs, self.stops.fresh)
        except Exception:
            for attempt, columns in zip(items, before, strict=True):
                vars(attempt.work).update(columns)
            raise
        self.stops.fresh.clear()

    def spoiled(self, items: list[Attempt]) -> list[Attempt]:
        for attempt in items:
            attempt.spoil()
        return items
