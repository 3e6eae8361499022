from apps import audit
from apps.issues.models import Issue, Threshold

# An issue is named by its number, as its title may be a trace's text, which the log must not keep.
audit.register(
    Issue,
    "issue",
    within=lambda row: row.project,
    fields=["own_title", "state", "assignee", "fixed_in", "merged_into"],
    created="opened",
    deleted=None,
)
audit.register(
    Threshold,
    "issue threshold",
    within=lambda row: row.project,
    name=lambda row: "",
    fields=["traces"],
    created="set",
    deleted=None,
)
