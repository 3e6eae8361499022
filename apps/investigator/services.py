"""Start, cancel and erase investigations."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.billing import executions
from apps.investigator.models import Investigation, Sighting, Step
from apps.issues import evidence
from apps.issues.models import Issue
from apps.organizations.models import User
from apps.providers.connections import ModelChoice

State = Investigation.State
IDLE = {"owner": "", "due_at": None, "error": ""}


def investigations_of(issue: Issue) -> QuerySet[Investigation]:
    """Newest first, with those of the issues that were merged into it."""
    found = Investigation.objects.filter(Q(issue=issue) | Q(issue__merged_into=issue))
    return found.select_related("connection").order_by("-id")


@transaction.atomic
def investigation_start(issue: Issue, choice: ModelChoice, *, by: User | None) -> Investigation:
    """A second click gives the one that is running."""
    issue.project.lock()
    if running := issue.investigations.filter(state=State.RUNNING).first():
        return running
    if not evidence.newest_ids(issue, 1):
        raise ValidationError("This issue has no failing trace to read.")
    admission = executions.admit(issue.project)
    if admission.refusal:
        raise ValidationError(admission.refusal)
    return issue.investigations.create(
        connection=choice.connection,
        model=choice.model,
        billable=admission.billable,
        started_by=by,
        due_at=timezone.now(),
    )


@transaction.atomic
def investigation_cancel(investigation: Investigation) -> None:
    investigation.issue.project.lock()
    running = Investigation.objects.filter(id=investigation.id, state=State.RUNNING)
    if current := running.select_for_update(no_key=True).first():
        vars(current).update(IDLE, state=State.CANCELLED)
        current.save()


def erase(investigations: QuerySet[Investigation]) -> None:
    """Drop all text, as any of it may quote a trace. The steps stay, like their charges."""
    ids = list(investigations.values_list("id", flat=True))
    Step.objects.filter(investigation__in=ids).update(message=None, results=[])
    Sighting.objects.filter(investigation__in=ids).delete()
    Investigation.objects.filter(id__in=ids).update(state=State.ERASED, cause="", fix="", **IDLE)


def forget_traces(trace_ids: list[int], **kwargs: Any) -> None:
    erase(Investigation.objects.filter(sightings__trace__in=trace_ids).distinct())
