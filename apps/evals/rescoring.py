"""Re-score history. It admits a chunk at a time, so memory stays flat and Cancel is quick."""

from collections.abc import Sequence
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, QuerySet, Value
from django.utils import timezone

from apps.billing.accounts import account_of
from apps.evals import arrivals, offers
from apps.evals.estimate import history, survey
from apps.evals.models import Eval, Rescore, Walk
from apps.organizations.models import User
from apps.traces.filters import Condition

RUNNING = Rescore.State.RUNNING
MAX_AHEAD = 2500  # walks under way: the widest connection's calls, and as many lined up


def rescore_start(
    eval: Eval, conditions: Sequence[Condition] = (), *, user: User | None = None
) -> Rescore:
    newest = arrivals.newest_id()
    seen = survey(eval, conditions)
    with transaction.atomic():
        current = offers.locked(eval.id)
        if not current or current.paused:
            raise ValidationError("The eval is paused. Resume it to re-score history.")
        if eval.rescores.filter(state=RUNNING).exists():
            raise ValidationError("A re-score is running. Wait for it, or cancel it.")
        if not seen.traces:
            raise ValidationError("No trace is left to score under this version.")
        return eval.rescores.create(
            version=eval.version,
            conditions=list(conditions),
            cursor=newest,
            first_id=seen.first_id,
            total=seen.traces,
            started_by=user,
            due_at=timezone.now(),
        )


def _under_way(rescore: Rescore) -> QuerySet[Walk]:
    return Walk.objects.filter(eval=rescore.eval_id, backlog=Value(True), due_at__isnull=False)


def advance(rescore: Rescore) -> bool:
    """Note its progress, and offer a chunk if there is room. Return whether it offered any."""
    with transaction.atomic():
        eval = offers.locked(rescore.eval_id)
        running = Rescore.objects.filter(id=rescore.id, state=RUNNING)
        if not eval or not (row := running.first()):
            return False
        _give_way(eval, row)
        under_way, ids = _under_way(row).count(), []
        row.done = row.admitted - under_way
        if under_way < MAX_AHEAD:
            rest = history(eval, row.conditions).filter(id__range=(row.first_id, row.cursor))
            ids = list(rest.values_list("id", flat=True)[: offers.CHUNK])
            row.cursor = ids[-1] - 1 if ids else -1
        if ids:
            found = offers.sort(eval.project, rescore.version, ids)
            admitted = offers.admit(eval, rescore.version, found, row)
            row.admitted += admitted
            row.refused += len(found.due) - admitted
        elif not under_way:
            running.update(done=row.done, **_ending(Rescore.State.COMPLETED))
        running.update(cursor=row.cursor, admitted=row.admitted, refused=row.refused, done=row.done)
    return bool(ids)


def _give_way(eval: Eval, rescore: Rescore) -> None:
    """Refuse after all the walks whose part of a capped allowance has gone to others."""
    left = offers.allowance_left(account_of(eval.project))
    if left is not None and left < 0:
        withdrawn = _withdraw(rescore, at_most=-left)
        rescore.refused += len(withdrawn)
        offers.count_not_scored(rescore.version, [(at, offers.Why.ENTITLEMENT) for at in withdrawn])


def _withdraw(rescore: Rescore, at_most: int | None = None) -> list[datetime]:
    """Delete walks that have not begun, and return when their traces did."""
    unstarted = _under_way(rescore).filter(offers.UNSTARTED).select_for_update().order_by("-id")
    walks = list(unstarted.only("trace", "traced_at")[:at_most])
    Walk.objects.filter(id__in=[walk.id for walk in walks]).delete()
    # The errored walks that they were to replace stand again.
    earlier = rescore.version.walks.filter(trace__in=[w.trace_id for w in walks], replaced=True)
    newest = earlier.values("trace").annotate(newest=Max("id")).values_list("newest", flat=True)
    Walk.objects.filter(id__in=list(newest)).update(replaced=False)
    rescore.admitted -= len(walks)
    return [walk.traced_at for walk in walks]


def _ending(state: str) -> dict[str, object]:
    return {"state": state, "owner": "", "due_at": None, "ended_at": timezone.now()}


@transaction.atomic
def rescore_cancel(rescore: Rescore) -> None:
    """Walks that have begun finish. The others are withdrawn, as if never offered."""
    offers.locked(rescore.eval_id)
    rescore.refresh_from_db()
    if rescore.state != RUNNING:
        return
    _withdraw(rescore)
    _under_way(rescore).update(backlog=False)
    rescore.done = rescore.admitted
    vars(rescore).update(_ending(Rescore.State.CANCELLED))
    rescore.save()
