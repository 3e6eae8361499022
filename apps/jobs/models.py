import uuid
from functools import cached_property
from typing import Any

from django.db import models
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from apps.billing.models import Hold
from apps.core.fields import JSONTextField, MoneyField
from apps.core.leases import Leased
from apps.evaluators.rubric import Rubric
from apps.jobs.outcomes import Outcomes  # noqa: F401 (Django finds it here)
from apps.jobs.stats.rules import ALLOWED_LOSS
from apps.organizations.models import Project, User
from apps.providers.batches.base import Intent
from apps.providers.connections import ModelChoice
from apps.providers.models import Connection
from apps.providers.outcomes import Reason
from apps.traces.models import Trace


class Jobs(models.Manager["Job"]):
    def listed(self) -> models.QuerySet["Job"]:
        return self.select_related("hold").prefetch_related("contenders").order_by("-id")


class Job(Leased):
    """Whoever changes a job's work locks its row first, and the account's row last."""

    class State(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"  # nothing could be scored

    class Aim(models.TextChoices):
        COST = "cost", "Save money"
        QUALITY = "quality", "Best quality"
        SPEED = "speed", "Speed"

    project = models.ForeignKey(Project, models.PROTECT, related_name="jobs")
    name = models.CharField(max_length=200)
    agent = models.CharField(max_length=200)
    baseline_model = models.CharField(max_length=200)
    final_only = models.BooleanField(default=False)
    use_batch = models.BooleanField(default=False)
    in_batch = models.BooleanField(default=False)  # since the last submit, edit or retry
    way = models.TextField(default="")  # which way it judges, and why
    simulated = models.BooleanField(default=False)
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)

    aim = models.CharField(max_length=10, choices=Aim, default=Aim.COST)
    allowed_loss = models.FloatField(default=ALLOWED_LOSS)  # a share of the scale
    stop_when_decided = models.BooleanField(default=False)
    looks = models.PositiveIntegerField(default=1)  # one more for each new sample or resume
    repeats = JSONTextField(default=list)  # ids of the jobs that it runs again, on other traces

    headline = models.CharField(max_length=330)  # of its recommendation, for lists

    hold = models.OneToOneField(Hold, models.PROTECT, related_name="+")
    provider_calls = models.PositiveBigIntegerField(default=0)  # those that a model answered
    unpriced_calls = models.PositiveBigIntegerField(default=0)
    provider_spend = MoneyField(default=0)

    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # The last submit, edit or retry, and how much work it left to do: these give the time left.
    admitted_at = models.DateTimeField(default=timezone.now)
    admitted_work = models.PositiveBigIntegerField(default=0)
    finished_at = models.DateTimeField(null=True)
    # The current snapshot's cases from this id on may still lack their rows of work.
    unplanned_from = models.BigIntegerField(null=True)

    objects = Jobs()

    def get_absolute_url(self) -> str:
        return reverse("jobs:detail", args=[self.project.slug, self.id])

    def current(self) -> "Revision":
        return self.revisions.select_related("evaluator", "snapshot").latest("number")

    def lock(self) -> None:
        try:
            self.refresh_from_db(from_queryset=Job.objects.select_for_update(no_key=True))
        except Job.DoesNotExist:
            raise Http404 from None

    @property
    def decision(self) -> "DecisionRecord | None":
        return self.decisions.select_related("by").order_by("id").last()


class Contender(models.Model):
    """A model in a job. The baseline comes first, and has no connection: it is never called."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="contenders")
    position = models.PositiveSmallIntegerField()
    model = models.CharField(max_length=200)
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    label = models.CharField(max_length=310)  # with the connection, if the model alone is ambiguous

    class Meta:
        ordering = ["position"]

    @property
    def is_baseline(self) -> bool:
        return self.position == 0


class Evaluator(models.Model):
    """One version of how a job judges. It never changes."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="evaluators")
    number = models.PositiveIntegerField()
    template = JSONTextField()
    mapping = JSONTextField()
    judge_connection = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    judge_model = models.CharField(max_length=200)

    @cached_property
    def rubric(self) -> Rubric:
        return Rubric(**self.template)

    @property
    def judge(self) -> ModelChoice:
        return ModelChoice(self.judge_connection, self.judge_model)


class Case(models.Model):
    """A trace as it stood when the job first took it. Spans never change, so none is copied."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="cases", db_index=False)
    trace = models.ForeignKey(Trace, models.CASCADE, related_name="+")
    last_span_id = models.BigIntegerField()
    input = JSONTextField(null=True)
    metadata = JSONTextField()
    conversation_id = models.CharField(max_length=200, default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "trace"], name="one_case_per_trace")]


class Snapshot(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="snapshots")
    conditions = JSONTextField()  # besides the job's agent and baseline model
    sampling = models.FloatField()
    matching = models.PositiveBigIntegerField()
    left_out = JSONTextField()  # counts by Unreplayable
    cases = models.ManyToManyField(Case, related_name="snapshots")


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

    def work(self) -> models.QuerySet["Work"]:
        applies = models.Q(evaluator=None) | models.Q(evaluator_id=self.evaluator_id)
        return Work.objects.filter(applies, case__snapshots=self.snapshot_id)

    def judgements(self) -> models.QuerySet["Work"]:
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


class Work(Leased):
    """One credit's worth: a replay of a case, or with an evaluator a judgement of an answer."""

    class State(models.TextChoices):
        RESERVED = "reserved"  # for a later round of Stop when decided
        WAITING = "waiting"  # a judgement whose replay has not ended
        QUEUED = "queued"  # running, while it has an owner
        GATHERED = "gathered"  # a judgement that waits for its batch to fill
        BATCHED = "batched"  # owned by a batch's token
        DONE = "done"
        ERRORED = "errored"
        SKIPPED = "skipped"  # its model's verdict was settled without it

    OPEN = (State.RESERVED, State.WAITING, State.QUEUED, State.GATHERED, State.BATCHED)

    job = models.ForeignKey(Job, models.CASCADE, related_name="work")
    case = models.ForeignKey(Case, models.CASCADE, related_name="work", db_index=False)
    contender = models.ForeignKey(Contender, models.CASCADE, related_name="+", db_index=False)
    evaluator = models.ForeignKey(
        Evaluator, models.CASCADE, null=True, related_name="+", db_index=False
    )
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="+", db_index=False)

    state = models.CharField(max_length=10, choices=State)
    attempts = models.PositiveIntegerField(default=0)
    throttled = models.PositiveIntegerField(default=0)  # attempts that met a rate limit
    error = models.CharField(max_length=30, choices=Reason)  # also while it waits for a retry
    error_detail = models.TextField()
    replay_failed = models.BooleanField(default=False)  # the error is that of its replay
    # A replay that was tried again after its model's own failure, which the verdict still counts.
    second_chance = models.BooleanField(default=False)
    notes = models.TextField()  # one a line
    # A replay's answers so far, by call, so that a retry pays only for the others.
    partial = JSONTextField(null=True)
    # The replay trace that it made or judges. It goes only with its job or its original.
    replay_id = models.BigIntegerField(null=True)

    # A judgement's score, and the figures of the answer that it judged.
    score = models.FloatField(null=True)
    answer_cost = MoneyField(null=True)
    cost_is_estimate = models.BooleanField(default=False)
    answer_latency_ms = models.FloatField(null=True)
    tool_moves = models.PositiveIntegerField(default=0)  # where the baseline called a tool
    same_tool_moves = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["case", "contender", "evaluator"], name="one_judgement"
            ),
            models.UniqueConstraint(
                fields=["case", "contender"], condition=models.Q(evaluator=None), name="one_replay"
            ),
        ]
        indexes = [
            models.Index(
                fields=["job", "connection", "id"],
                condition=models.Q(due_at__isnull=False),
                name="work_queue",
            ),
            models.Index(
                fields=["contender", "error", "replay_failed", "evaluator"],
                condition=models.Q(state="errored"),
                name="work_errored",
            ),
        ]

    @property
    def key(self) -> str:
        """Names it in the ledger and on its score, both of which outlive it."""
        kind = "judgement" if self.evaluator_id else "replay"
        return f"job:{self.job_id}:{kind}:{self.id}"


class Correction(models.Model):
    """A person's score for a judgement, which results use. `Work.score` stays the judge's.

    It names the judgement by its place: a foreign key would make deleting work load every row.
    """

    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="corrections")
    case = models.ForeignKey(Case, models.CASCADE, related_name="corrections", db_index=False)
    contender = models.ForeignKey(Contender, models.CASCADE, related_name="+")
    score = models.FloatField()
    judge_score = models.FloatField()  # the same, if the person agreed
    note = models.TextField()
    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["case", "contender", "evaluator"], name="one_correction"
            )
        ]


class DecisionRecord(models.Model):
    """What was done about a job's results. The latest stands, and earlier ones are kept."""

    class Outcome(models.TextChoices):
        ADOPTED = "adopted"
        REJECTED = "rejected"

    job = models.ForeignKey(Job, models.CASCADE, related_name="decisions")
    outcome = models.CharField(max_length=10, choices=Outcome)
    model = models.CharField(max_length=310)  # a contender's label, if it is about one
    why = models.TextField()
    headline = models.CharField(max_length=330)  # what the job recommended at the time
    version = models.PositiveIntegerField()
    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now)


class Batch(Leased):
    """Judgements sent to the provider together. It outlives its job until it is cleaned up."""

    class State(models.IntegerChoices):
        PLANNED = 1, "About to be submitted"
        SUBMITTING = 2, "Being submitted"
        SUBMITTED = 3, "Running"
        COLLECTED = 4, "Ended; removing its files"
        CLOSED = 5, "Ended"

    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="batches")
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    model = models.CharField(max_length=200)
    token = models.CharField(max_length=30, unique=True)
    state = models.PositiveSmallIntegerField(choices=State, default=State.PLANNED)
    cancelled = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True)
    last_sent_at = models.DateTimeField(null=True)
    submits = models.PositiveIntegerField(default=0)

    remote_id = models.CharField(max_length=500)
    remote_state = models.CharField(max_length=50)
    problem = models.TextField()
    size = models.PositiveIntegerField()
    answered = models.PositiveIntegerField(default=0)
    retried = models.PositiveIntegerField(default=0)  # in real time

    class Meta:
        indexes = [
            models.Index(
                fields=["due_at"], condition=models.Q(due_at__isnull=False), name="batch_due"
            )
        ]

    @property
    def intent(self) -> Intent:
        sent_at = self.sent_at or self.created_at
        return Intent(self.token, self.token[-4:], self.size, sent_at, self.last_sent_at)


class Draft(models.Model):
    """What has been entered in the wizard, or in the edit of a job."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    editing = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")
    # Set on submit, so that a second click finds the job instead of starting another.
    submitted = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")
    data = JSONTextField(default=dict)
