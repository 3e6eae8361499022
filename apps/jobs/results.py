"""A revision's judgements, with each model compared to the baseline."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from statistics import fmean, median
from typing import TYPE_CHECKING, Any

from django.db.models import Count

from apps.jobs.costs import total
from apps.jobs.models import Job, Revision, Work
from apps.jobs.spec import Goal
from apps.jobs.stats.rules import MAX_DROPPED, Interval, Verdict, t_interval
from apps.jobs.totals import Judged, Totals
from apps.providers.outcomes import MODEL_FAULTS

if TYPE_CHECKING:
    from apps.jobs.stats.betting import Evidence

BINS = 11  # so that tenths of the scale fall in the middle of one each


@dataclass
class ModelResult(Totals):
    baseline: "ModelResult | None" = None
    forfeited: set[int] = field(default_factory=set)  # cases that it failed, if only at first
    goal: Goal = field(default_factory=Goal)
    comparisons: int = 1
    conversations: dict[int, str] = field(default_factory=dict)  # by case, where there is one
    revision: Revision | None = None

    @cached_property
    def pairs(self) -> list[tuple[Judged, Judged]]:
        """Its own and the baseline's, for the traces on which both were scored."""
        theirs = self.baseline.judged if self.baseline else {}
        return [(own, theirs[case]) for case, own in self.judged.items() if case in theirs]

    @property
    def paired(self) -> int:
        return len(self.pairs)

    @cached_property
    def score_bins(self) -> Counter[int]:
        low, width = self.rubric.score_min, self.rubric.width
        shares = ((each.score - low) / width for each in self.judged.values())
        return Counter(int(share * (BINS - 1) + 0.5 + 1e-9) for share in shares)

    @cached_property
    def gains(self) -> list[float]:
        """By how much it beat the baseline on each trace, whichever way the scale runs."""
        return [self.rubric.gain(own.score - theirs.score) for own, theirs in self.pairs]

    @cached_property
    def verdict_gains(self) -> dict[int, float]:
        """By case. Where it refused or broke off, it counts as having got the worst score."""
        theirs, rubric = self.baseline.judged if self.baseline else {}, self.rubric
        worst = rubric.score_min if rubric.higher_is_better else rubric.score_max
        own = {c: j.score for c, j in self.judged.items()} | dict.fromkeys(self.forfeited, worst)
        return {c: rubric.gain(score - theirs[c].score) for c, score in own.items() if c in theirs}

    @property
    def regressions(self) -> int:
        return sum(gain < 0 for gain in self.verdict_gains.values())

    @property
    def has_forfeits(self) -> bool:
        return bool(self.forfeited)

    @property
    def forfeits(self) -> list[float]:
        return [gain for case, gain in self.verdict_gains.items() if case in self.forfeited]

    @property
    def recovered(self) -> int:
        """How many of `forfeits` have a score from a later try."""
        return sum(case in self.judged and case in self.verdict_gains for case in self.forfeited)

    @property
    def dropped(self) -> int:
        """Traces that a failure of the judge or the transport, on either side, left unpaired."""
        return self.attempted - len(self.verdict_gains) if self.baseline else 0

    @property
    def gain(self) -> float | None:
        return fmean(self.gains) if self.gains else None

    @property
    def difference(self) -> float | None:
        """The gain on the template's own scale."""
        return None if self.gain is None else self.rubric.gain(self.gain)

    @property
    def tally(self) -> tuple[int, int, int]:
        better, worse = sum(g > 0 for g in self.gains), sum(g < 0 for g in self.gains)
        return better, len(self.gains) - better - worse, worse

    @cached_property
    def _evidence(self) -> "Evidence | None":
        gains = self.verdict_gains
        if not gains or self.dropped > MAX_DROPPED * self.attempted:
            return None
        from apps.jobs.stats.betting import Evidence

        shares = [gain / self.rubric.width for gain in gains.values()]
        return Evidence.of(shares, [self.conversations.get(c, c) for c in gains], self.comparisons)

    @cached_property
    def verdict(self) -> Verdict | None:
        """None for the baseline, and if too many pairs were dropped."""
        return self._evidence.verdict(self.goal.allowed_loss) if self._evidence else None

    @property
    def is_safe(self) -> bool:
        return bool(self.verdict and self.verdict.is_safe)

    @property
    def is_settled(self) -> bool:
        return self.verdict not in (None, Verdict.TOO_CLOSE)

    @property
    def is_down(self) -> bool:
        """Every trace so far was dropped, or so many that the rest could give it no verdict."""
        return 0 < self.dropped == self.attempted or self.dropped > MAX_DROPPED * self.n

    @property
    def is_open(self) -> bool:
        """More traces could still give it a verdict that it lacks."""
        return not (self.is_settled or self.is_down)

    @property
    def can_resume(self) -> bool:
        return bool(self.baseline) and self.stopped_early and self.is_open

    @property
    def margin(self) -> float:
        """The allowed loss in points of the template's scale."""
        return self.goal.allowed_loss * self.rubric.width

    @cached_property
    def verdict_gain(self) -> float | None:
        """`gain` with its own failures counted, which is what the verdict's interval surrounds."""
        return fmean(self.verdict_gains.values()) if self.verdict_gains else None

    @cached_property
    def gain_interval(self) -> Interval | None:
        """The verdict's interval in points of the scale, turned so that more is better."""
        return self._evidence.interval().times(self.rubric.width) if self._evidence else None

    @property
    def interval(self) -> Interval | None:
        """The same, running the way that `difference` does."""
        return self.gain_interval and self.gain_interval.times(self.rubric.gain(1))

    @cached_property
    def unadjusted_interval(self) -> Interval | None:
        """The paired t interval of `difference`. No verdict rests on it."""
        return t_interval([own.score - theirs.score for own, theirs in self.pairs])

    @cached_property
    def traces_needed(self) -> int | None:
        """About how many more would settle a call that is too close, if any number would."""
        if not self._evidence or self.is_settled:
            return None
        return self._evidence.traces_to_settle(self.goal.allowed_loss)

    @cached_property
    def paired_costs(self) -> tuple[Decimal, Decimal] | None:
        """Its own and the baseline's for one trace, on the same traces, if both are priced."""
        own = total(own.answer_cost for own, _ in self.pairs)
        theirs = total(theirs.answer_cost for _, theirs in self.pairs)
        if own is None or theirs is None or not self.pairs:
            return None
        return own / len(self.pairs), theirs / len(self.pairs)

    @property
    def saving(self) -> float | None:
        """The share of the baseline's cost that it saves."""
        own, theirs = self.paired_costs or (Decimal(0), Decimal(0))
        return float(1 - own / theirs) if theirs else None

    @cached_property
    def time_saving(self) -> float | None:
        """The share of the baseline's median latency that it saves, on the same traces."""
        timed = [
            (own.answer_latency_ms, theirs.answer_latency_ms)
            for own, theirs in self.pairs
            if own.answer_latency_ms is not None and theirs.answer_latency_ms
        ]
        return 1 - median(a for a, _ in timed) / median(b for _, b in timed) if timed else None

    @property
    def cost_change(self) -> float:
        """In per cent."""
        return -100 * (self.saving or 0)


def model_results(job: Job, revision: Revision) -> list[ModelResult]:
    """The baseline first."""
    cases, rubric = revision.snapshot.cases, revision.evaluator.rubric
    n, contenders = cases.count(), list(job.contenders.all())
    shared: dict[str, Any] = {
        "goal": Goal.of(job),
        "comparisons": len(contenders) - 1,
        "conversations": dict(
            cases.exclude(conversation_id="").values_list("id", "conversation_id")
        ),
        "revision": revision,
    }
    results = {each.id: ModelResult(each, rubric, n, **shared) for each in contenders}
    retried = set(job.work.filter(second_chance=True).values_list("contender", "case"))
    rows = revision.judgements().values_list(
        "contender", "case", "state", "error", "replay_failed", *Judged._fields
    )
    for contender_id, case_id, state, error, replay_failed, *figures in rows.iterator(5000):
        result = results[contender_id]
        if (contender_id, case_id) in retried and state in (Work.State.DONE, Work.State.ERRORED):
            result.forfeited.add(case_id)
        if state == Work.State.DONE:
            result.judged[case_id] = Judged(*figures)
        elif state == Work.State.ERRORED:
            result.reasons[error] += 1
            if replay_failed and error in MODEL_FAULTS:
                result.forfeited.add(case_id)
        elif state == Work.State.SKIPPED:
            result.skipped += 1
        else:
            result.pending += 1
    corrections = revision.evaluator.corrections.values_list("contender", "case", "score")
    for contender_id, case_id, score in corrections:
        result = results[contender_id]
        if (judged := result.judged.get(case_id)) and judged.score != score:
            result.judged[case_id] = judged._replace(score=score)
            result.corrected += 1
    if any(each.skipped for each in results.values()):
        skipped = revision.work().filter(state=Work.State.SKIPPED).values_list("contender")
        for contender_id, count in skipped.annotate(Count("id")):
            results[contender_id].credits_saved = count
    baseline, *others = results.values()
    for result in others:
        result.baseline = baseline
    return [baseline, *others]
