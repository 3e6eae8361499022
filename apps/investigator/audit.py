from apps import audit
from apps.investigator.models import Investigation

audit.register(
    Investigation,
    "issue",
    within=lambda row: row.issue.project,
    name=lambda row: str(row.issue),
    part_of=lambda row: row.issue,
    fields=["model", "state"],
    created="started an investigation of",
    deleted=None,
)
