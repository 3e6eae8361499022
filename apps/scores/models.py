from django.db import models
from django.utils import timezone

from apps.traces.models import Trace


class Score(models.Model):
    trace = models.ForeignKey(Trace, models.CASCADE, related_name="scores", db_index=False)
    key = models.CharField(max_length=100, unique=True)  # the work that gave it
    name = models.CharField(max_length=100)
    value = models.FloatField()
    comment = models.TextField()
    source = models.CharField(max_length=300)  # in words, since it outlives the job that made it
    simulated = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["trace", "name", "value"], name="score_of_trace")]
