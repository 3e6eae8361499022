"""Releases are free text, so they are ordered by when their first traces began."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Min

from apps.issues.models import ReleaseStart
from apps.organizations.models import Project
from apps.traces.models import Tally, Trace


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def first_seen(project: Project, name: str) -> datetime | None:
    deleted = ReleaseStart.objects.filter(project=project, digest=_digest(name))
    starts = list(deleted.values_list("started_at", flat=True))
    # The tallies say in which hour to look, which spares a search through all earlier traces.
    hours = Tally.objects.filter(project=project, release=name).order_by("hour")
    if hour := hours.values_list("hour", flat=True).first():
        traces = project.traces.filter(release=name, started_at__gte=hour).order_by("started_at")
        starts += traces.values_list("started_at", flat=True)[:1]
    return min(starts, default=None)


def seen_by(project: Project, names: Iterable[str], moment: datetime) -> set[str]:
    """Those of the releases whose first trace began no later than the moment."""
    by_digest = {_digest(name): name for name in names}
    if not by_digest:
        return set()
    deleted = ReleaseStart.objects.filter(
        project=project, digest__in=by_digest, started_at__lte=moment
    )
    hour, named = moment.replace(minute=0, second=0, microsecond=0), by_digest.values()
    earlier = Tally.objects.filter(project=project, release__in=named, hour__lt=hour)
    within = project.traces.filter(release__in=named, started_at__range=(hour, moment))
    return {
        *(by_digest[digest] for digest in deleted.values_list("digest", flat=True)),
        *earlier.values_list("release", flat=True).union(within.values_list("release")),
    }


def remember(trace_ids: list[int]) -> None:
    """Keep the starts of the releases of traces that are about to be deleted."""
    traces = Trace.objects.filter(id__in=trace_ids).exclude(release="")
    starts = traces.values_list("project", "release").annotate(Min("started_at"))
    for project_id, name, start in starts:
        key = {"project_id": project_id, "digest": _digest(name)}
        if not ReleaseStart.objects.filter(**key, started_at__lte=start).exists():
            ReleaseStart.objects.update_or_create(**key, defaults={"started_at": start})
