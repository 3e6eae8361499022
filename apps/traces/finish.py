"""Finish traces that have gone quiet, and sum up again those that got late spans."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Max
from django.utils import timezone

from apps.core import bulk
from apps.traces.models import Span, Trace
from apps.traces.signals import traces_finished
from apps.traces.store import load_spans
from apps.traces.summary import summarize

CHUNK = 200
SPANS_PER_LOAD = 500
LEASE = timedelta(seconds=30)


def finish_due_traces() -> int:
    """Sum up one chunk of the traces that are due. Return how many were taken."""
    lease = timezone.now() + LEASE
    claimed = _claim(lease)
    # Outside any transaction, so that spans keep arriving meanwhile.
    rows, erring = {}, set()
    for marks in _loads(claimed):
        for trace_id, spans in load_spans(marks, up_to=marks).items():
            rows[trace_id] = summarize(spans) | {"id": trace_id, "last_span_id": marks[trace_id]}
            if any(span.error for span in spans):
                erring.add(trace_id)
    if not rows:
        return 0
    with transaction.atomic():
        # A new span moves `due_at`. That trace is left for its next turn.
        held = Trace.objects.filter(id__in=rows, due_at=lease).select_for_update(
            no_key=True, skip_locked=True
        )
        if done := [rows[id] | {"due_at": None} for id in held.values_list("id", flat=True)]:
            bulk.update(Trace, done, [name for name in done[0] if name != "id"])
            ids = [row["id"] for row in done]
            traces_finished.send(None, trace_ids=ids, with_errors=list(erring.intersection(ids)))
    return len(claimed)


def _claim(lease: datetime) -> list[tuple[int, int, int]]:
    """Put due traces off until `lease`. Return each one's id, last span id and number of spans."""
    due = Trace.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    if not due.exists():  # an idle server takes no write lock
        return []
    with transaction.atomic():
        free = due.select_for_update(no_key=True, skip_locked=True)
        ids = list(free.values_list("id", flat=True)[:CHUNK])
        Trace.objects.filter(id__in=ids).update(due_at=lease)
    spans = Span.objects.filter(trace__in=ids)
    return list(spans.values_list("trace").annotate(Max("id"), Count("id")))


def _loads(claimed: list[tuple[int, int, int]]) -> Iterable[dict[int, int]]:
    """Last span ids by trace, in groups whose spans fit in memory together."""
    groups: dict[int, dict[int, int]] = defaultdict(dict)
    total = 0
    for trace_id, last_span_id, count in claimed:
        groups[total // SPANS_PER_LOAD][trace_id] = last_span_id
        total += count
    return groups.values()
