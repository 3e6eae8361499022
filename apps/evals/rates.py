"""How each eval's walks have ended, for the Overview, the list of evals and alerts."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count

from apps.evals.analysis.statistics import Share
from apps.evals.models import Walk
from apps.organizations.models import Project


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    errored: int = 0
    waiting: int = 0
    running: int = 0

    @property
    def pass_rate(self) -> Share:
        return Share(self.passed, self.passed + self.failed)


def counts_by_eval(
    project: Project,
    start: datetime | None = None,
    end: datetime | None = None,
    *,
    eval_id: int | None = None,
) -> defaultdict[int, Counts]:
    """Walks of any version whose traces began from `start` until before `end`, as corrected."""
    bounds = {"traced_at__gte": start, "traced_at__lt": end, "eval": eval_id}
    walks = Walk.objects.filter(eval__project=project, replaced=False)
    walks = walks.filter(**{name: value for name, value in bounds.items() if value is not None})
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for eval, state, count in walks.values_list("eval", "state").annotate(Count("id")):
        found[eval][state] = count
    return defaultdict(Counts, {eval: Counts(**states) for eval, states in found.items()})


def waiting_reviews(project: Project) -> dict[int, int]:
    """By eval, for those that have any. An audit that waits for a grade is one of them."""
    walks = Walk.objects.filter(eval__project=project, in_review=True)
    return dict(walks.values_list("eval").annotate(Count("id")))
