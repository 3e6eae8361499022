"""Releases are free text, so they are ordered by when their first traces began."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Min

from apps.issues.models import ReleaseStart
from apps.traces.models import Trace


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def first_seen(project_id: int, names: Iterable[str]) -> dict[str, datetime]:
    """Releases that the project has never seen are left out."""
    by_digest = {_digest(name): name for name in names if name}
    deleted = ReleaseStart.objects.filter(project=project_id, digest__in=by_digest)
    starts = {by_digest[row.digest]: row.started_at for row in deleted}
    traces = Trace.objects.filter(project=project_id, release__gt="").order_by("started_at")
    for name in by_digest.values():
        if start := traces.filter(release=name).values_list("started_at", flat=True).first():
            starts[name] = min(start, starts.get(name, start))
    return starts


def remember(trace_ids: list[int]) -> None:
    """Keep the starts of the releases of traces that are about to be deleted."""
    traces = Trace.objects.filter(id__in=trace_ids, release__gt="")
    for project_id, name, start in traces.values_list("project", "release").annotate(
        Min("started_at")
    ):
        key = {"project_id": project_id, "digest": _digest(name)}
        if not ReleaseStart.objects.filter(**key, started_at__lte=start).exists():
            ReleaseStart.objects.update_or_create(**key, defaults={"started_at": start})
