from typing import Any

from django.db import models
from django.utils import timezone

from apps.core.fields import JSONTextField
from apps.jobs.models.job import Evaluator, Job, Snapshot
from apps.jobs.models.work import Work


class Revision(models.Model):
    """A job as submitted or after an edit. Its results are one evaluator's on one snapshot."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="+")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_revision")]

    def case_ids(self) -> "models.QuerySet[Any, int]":
        links = Snapshot.cases.through.objects.filter(snapshot=self.snapshot_id)
        return links.order_by("case_id").values_list("case_id", flat=True)

    def size(self) -> int:
        return self.case_ids().count()

    def work(self) -> models.QuerySet[Work]:
        applies = models.Q(evaluator=None) | models.Q(evaluator_id=self.evaluator_id)
        return Work.objects.filter(applies, case__snapshots=self.snapshot_id)

    def judgements(self) -> models.QuerySet[Work]:
        return Work.objects.filter(evaluator=self.evaluator_id, case__snapshots=self.snapshot_id)


class ReportPart(models.Model):
    """A part of a revision's stored report. It holds nothing that cannot be worked out again."""

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="parts", db_index=False)
    name = models.CharField(max_length=250)
    data = JSONTextField()
    due_at = models.DateTimeField(null=True)  # only on the note that the report is to be made

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "name"], name="one_part")]
        indexes = [
            models.Index(
                fields=["due_at"], condition=models.Q(due_at__isnull=False), name="part_due"
            )
        ]
