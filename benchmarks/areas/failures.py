"""A failure for one trace in ten, in 2,000 groups. The largest group has half of them."""

from apps.failures.models import Failure, Group
from benchmarks.areas.traces import AGENTS, one_of

NEEDS = ["traces"]


def seed(site):
    project, kinds = site.project.id, min(2000, site.size // 20)
    site.insert(
        Group,
        f"generate_series(0, {kinds - 1}) n",
        project_id=project,
        fingerprint="'benchmark ' || n",
        source="'span'",
        agent=one_of(1, AGENTS),
        tool="'tool_' || mod(n, 40)",
        pattern="'Order <id> was refused: ' || translate(n::text, '0123456789', 'abcdefghij')",
    )
    first = site.project.groups.earliest("id").id
    share = "mod(sample_key / 10, 1000003) / 1000003.0"
    site.insert(
        Failure,
        f"traces_trace WHERE project_id = {project} AND mod(sample_key, 10) = 0",
        project_id=project,
        group_id=f"{first} + floor({kinds} * power({share}, 11))",
        trace_id="id",
        span_id="'call'",
        message="'Order A' || id || ' was refused'",
        **{name: name for name in ("started_at", "release", "user_id")},
    )
    site.sql(
        f"""UPDATE failures_group g SET (count, users, first_seen, last_seen) = (
            SELECT count(*), count(DISTINCT user_id), min(started_at), max(started_at)
            FROM failures_failure WHERE group_id = g.id
        ) WHERE project_id = {project}"""
    )


def pages(site):
    largest = site.project.groups.latest("count").id
    visits = {
        "Failures": ("", {}),
        "Failures, 90 days by users": ("", {"window": "90d", "sort": "users"}),
        "Failures, all time": ("", {"window": "all"}),
        "Failures, searched": ("", {"q": "refused tool_1", "agent": "support"}),
        "Largest failure group": (f"{largest}/", {}),
        "Largest failure group, 90 days": (f"{largest}/", {"window": "90d"}),
        "Largest failure group, last page": (f"{largest}/", {"window": "all", "page": 10**6}),
    }
    return {
        name: lambda chance, path=path, query=query: site.get(f"failures/{path}", **query)
        for name, (path, query) in visits.items()
    } | {
        "API: failures": lambda chance: site.api.get("/api/v1/failures"),
        "API: largest failure group": lambda chance: site.api.get(f"/api/v1/failures/{largest}"),
    }
