"""The traces of an issue, and the healthy ones to hold against them. Nothing here is a copy."""

from django.db.models import Exists, OuterRef, QuerySet

from apps.evals.models import Walk
from apps.failures.models import Failure, Group
from apps.issues.models import Issue
from apps.traces.models import Trace


def failures_of(issue: Issue) -> QuerySet[Failure]:
    # With the ids spelled out, the planner knows how large these groups are.
    return Failure.objects.filter(group__in=list(issue.groups.values_list("id", flat=True)))


def failing_traces(issue: Issue) -> QuerySet[Trace]:
    ids = failures_of(issue).values("trace").union(issue.chosen.values("id"), all=True)
    return Trace.objects.filter(project=issue.project_id, id__in=ids)


def newest_ids(issue: Issue, limit: int) -> list[int]:
    """The ids of its latest failing traces, found without reading the rest."""
    failed = failures_of(issue).order_by("-started_at").values_list("started_at", "trace")
    chosen = issue.chosen.order_by("-started_at").values_list("started_at", "id")
    newest = sorted({*failed.distinct()[:limit], *chosen[:limit]}, reverse=True)
    return list(dict.fromkeys(trace_id for _, trace_id in newest))[:limit]


def agents_of(issue: Issue) -> list[str]:
    return sorted(
        issue.groups.values_list("agent", flat=True).union(issue.chosen.values_list("agent"))
    )


def deciding_evals(issue: Issue) -> list[int]:
    """The evals that alone can tell whether a trace has this issue; none if errors tell too."""
    groups = list(issue.groups.values_list("source", "eval"))
    if any(source != Group.Source.EVAL for source, _ in groups):
        return []
    return sorted({eval_id for _, eval_id in groups if eval_id})


def passed(evals: list[int]) -> Exists:
    return Exists(
        Walk.objects.filter(trace=OuterRef("id"), eval__in=evals, state=Walk.State.PASSED)
    )


def healthy_traces(issue: Issue) -> QuerySet[Trace]:
    """Finished traces of the same agents, with no failure of any kind.

    If the issue is an eval's they must have passed it, since an unscored trace may be failing too.
    """
    traces = Trace.objects.filter(
        ~Exists(Failure.objects.filter(trace=OuterRef("id"))),
        project=issue.project_id,
        agent__in=agents_of(issue),
        status=Trace.Status.OK,
    ).exclude(id__in=issue.chosen.values("id"))
    evals = deciding_evals(issue)
    return traces.filter(passed(evals)) if evals else traces
