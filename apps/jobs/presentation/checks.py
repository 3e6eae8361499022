"""Spot-checks: a person reads judgements that were picked at random."""

from dataclasses import dataclass

from django.db.models import Count, F, Q, QuerySet

from apps.jobs.models import Correction, Revision, Work

DRAWS = 100


@dataclass(frozen=True)
class Checks:
    checked: int
    changed: int


def _corrections(revision: Revision) -> QuerySet[Correction]:
    return revision.evaluator.corrections.filter(case__snapshots=revision.snapshot_id)


def checks_of(revision: Revision) -> Checks:
    changed = Count("id", filter=~Q(score=F("judge_score")))
    return Checks(**_corrections(revision).aggregate(checked=Count("id"), changed=changed))


def unchecked_case(revision: Revision) -> int | None:
    """At random, since checking only a model's worst traces could only raise its score."""
    scored = revision.judgements().filter(state=Work.State.DONE)
    unchecked = scored.exclude(case__in=_corrections(revision).values("case"))
    # A few draws nearly always find one, and spare a large job the sort of all its judgements.
    drawn = list(revision.case_ids().order_by("?")[:DRAWS])
    cases = unchecked.order_by("?").values_list("case", flat=True)
    return cases.filter(case__in=drawn).first() or cases.first()
