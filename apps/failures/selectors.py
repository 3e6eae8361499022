"""Reads of failures. A failure's time is when its trace started, and days are UTC."""

from datetime import date, datetime

from django.db.models import Count, QuerySet
from django.db.models.functions import TruncDate

from apps.failures.models import Failure, Group
from apps.organizations.models import Project


def failures_in(
    project: Project, since: datetime | None = None, until: datetime | None = None
) -> QuerySet[Failure]:
    failures = Failure.objects.filter(project=project)
    if since:
        failures = failures.filter(started_at__gte=since)
    return failures.filter(started_at__lt=until) if until else failures


def counts_per_day(failures: QuerySet[Failure]) -> dict[date, int]:
    """Days without a failure are left out."""
    return dict(failures.values_list(TruncDate("started_at")).annotate(n=Count("*")).order_by())


def top_groups(
    project: Project, since: datetime | None, until: datetime | None = None, *, limit: int = 5
) -> list[tuple[Group, int]]:
    """The groups with the most failures in the window, each with that number."""
    counts = failures_in(project, since, until).values_list("group").annotate(n=Count("*"))
    top = dict(counts.order_by("-n", "group")[:limit])
    groups = project.groups.in_bulk(top)
    return [(groups[group_id], count) for group_id, count in top.items()]
