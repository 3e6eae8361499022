"""How much traffic a project has had. Finished originals count, each at the moment it started.

A window runs from `since` up to but not including `until`; either end may be left open.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Min, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from apps.organizations.models import Project
from apps.traces.models import Trace

Moment = datetime | None


@dataclass(frozen=True)
class Volume:
    traces: int = 0
    errored: int = 0
    cost: Decimal = Decimal(0)  # of the traces that have a price
    unpriced: int = 0

    def __add__(self, other: "Volume") -> "Volume":
        return Volume(
            self.traces + other.traces,
            self.errored + other.errored,
            self.cost + other.cost,
            self.unpriced + other.unpriced,
        )


def total(project: Project, since: Moment = None, until: Moment = None, **only: str) -> Volume:
    """Here and below, `only` narrows the traces to one `agent`, `model` or `release`."""
    return sum(by_agent(project, since, until, **only).values(), Volume())


def by_agent(
    project: Project, since: Moment = None, until: Moment = None, **only: str
) -> dict[str, Volume]:
    return {key[0]: sums for key, sums in _grouped(project, since, until, only, "agent").items()}


def by_agent_and_model(
    project: Project, since: Moment = None, until: Moment = None, **only: str
) -> dict[tuple[str, str], Volume]:
    return _grouped(project, since, until, only, "agent", "model")


def by_release(
    project: Project, since: Moment = None, until: Moment = None, **only: str
) -> dict[str, Volume]:
    return {key[0]: sums for key, sums in _grouped(project, since, until, only, "release").items()}


def by_day(
    project: Project, since: Moment = None, until: Moment = None, **only: str
) -> dict[date, Volume]:
    """Days in UTC, in order. A day without traces is left out."""
    return {key[0]: sums for key, sums in _grouped(project, since, until, only, "day").items()}


def agents(project: Project, **only: str) -> dict[str, datetime]:
    """Here and below: each name with the start of its first trace, earliest first."""
    return _first_seen(project, "agent", only)


def models(project: Project, **only: str) -> dict[str, datetime]:
    return _first_seen(project, "model", only)


def releases(project: Project, **only: str) -> dict[str, datetime]:
    return _first_seen(project, "release", only)


def _finished(project: Project, only: dict[str, str]) -> QuerySet[Trace]:
    return project.traces.filter(**only).exclude(status=Trace.Status.RUNNING)


def _grouped(
    project: Project, since: Moment, until: Moment, only: dict[str, str], *names: str
) -> dict[Any, Volume]:
    traces = _finished(project, only).annotate(day=TruncDate("started_at", tzinfo=UTC))
    if since:
        traces = traces.filter(started_at__gte=since)
    if until:
        traces = traces.filter(started_at__lt=until)
    rows = traces.values_list(*names).annotate(
        a=Count("id"),
        b=Count("id", filter=Q(status=Trace.Status.ERROR)),
        c=Sum("cost"),
        d=Count("id", filter=Q(cost=None)),
    )
    return {
        tuple(key): Volume(a, b, c or Decimal(0), d) for *key, a, b, c, d in rows.order_by(*names)
    }


def _first_seen(project: Project, name: str, only: dict[str, str]) -> dict[str, datetime]:
    rows = _finished(project, only).exclude(**{name: ""}).values_list(name)
    return dict(rows.annotate(first=Min("started_at")).order_by("first", name))
