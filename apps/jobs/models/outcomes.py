from django.db import models

from apps.core.rollups import Rollup
from apps.core.rollups.recipe import Recipe

KEYS = ("contender_id", "state", "error", "replay_failed")


class Outcomes(Rollup):
    """Of each snapshot's work: what was scored, skipped or failed, or waits after a failure."""

    count = models.BigIntegerField()
    snapshot_id = models.BigIntegerField()
    evaluator_id = models.BigIntegerField()  # 0 for replays
    contender_id = models.BigIntegerField()
    state = models.CharField(max_length=10)
    error = models.CharField(max_length=30)
    replay_failed = models.BooleanField()
    score = models.FloatField()

    recipe = Recipe(
        tables={"w": "jobs_work", "s": "jobs_snapshot_cases"},
        where="s.case_id = w.case_id"
        " AND (w.score IS NOT NULL OR w.error <> '' OR w.state IN ('errored', 'skipped'))",
        keys={"snapshot_id": "s.snapshot_id", "evaluator_id": "COALESCE(w.evaluator_id, 0)"}
        | {name: f"w.{name}" for name in KEYS},
        sums={"score": "COALESCE(w.score, 0)"},
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["snapshot_id", "evaluator_id", *KEYS], name="one_outcome"
            )
        ]
