from apps.jobs.models.job import Case, Contender, DecisionRecord, Evaluator, Job, Snapshot
from apps.jobs.models.outcomes import Outcomes
from apps.jobs.models.revision import ReportPart, Revision
from apps.jobs.models.starting import Draft, StartRequest
from apps.jobs.models.work import Batch, Correction, Work

__all__ = [
    "Batch",
    "Case",
    "Contender",
    "Correction",
    "DecisionRecord",
    "Draft",
    "Evaluator",
    "Job",
    "Outcomes",
    "ReportPart",
    "Revision",
    "Snapshot",
    "StartRequest",
    "Work",
]
