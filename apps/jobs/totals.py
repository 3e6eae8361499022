"""One model's own figures in a job, before it is compared with any other."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

from apps.evaluators.rubric import Rubric
from apps.jobs.costs import total
from apps.jobs.models import Contender
from apps.jobs.stats.rules import standard_error
from apps.providers.outcomes import Reason


class Judged(NamedTuple):
    score: float  # a person's, if it was corrected
    answer_cost: Decimal | None
    cost_is_estimate: bool
    answer_latency_ms: float | None
    tool_moves: int
    same_tool_moves: int


def model_state(scored: int, errored: int, pending: int) -> str:
    if pending:
        return "running"
    return "error" if errored and not scored else "completed"


@dataclass
class Totals:
    contender: Contender
    rubric: Rubric
    n: int
    judged: dict[int, Judged] = field(default_factory=dict)  # by case
    pending: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    skipped: int = 0  # traces that Stop when decided spared it
    credits_saved: int = 0  # by that
    corrected: int = 0  # scores that a person changed

    @property
    def label(self) -> str:
        return self.contender.label

    @property
    def scored(self) -> int:
        return len(self.judged)

    @property
    def errored(self) -> int:
        return self.reasons.total()

    @property
    def error(self) -> Reason | None:
        """The commonest reason."""
        return Reason(self.reasons.most_common(1)[0][0]) if self.reasons else None

    @property
    def not_run(self) -> int:
        """Judgements that an edit cancelled."""
        return self.n - self.scored - self.errored - self.pending - self.skipped

    @property
    def attempted(self) -> int:
        return self.scored + self.errored

    @property
    def error_rate(self) -> float | None:
        return self.errored / self.attempted if self.attempted else None

    @property
    def stopped_early(self) -> bool:
        return self.skipped > 0

    @property
    def state(self) -> str:
        return model_state(self.scored, self.errored, self.pending)

    @cached_property
    def average(self) -> float | None:
        return fmean(each.score for each in self.judged.values()) if self.judged else None

    @property
    def standard_error(self) -> float | None:
        return standard_error([each.score for each in self.judged.values()])

    @cached_property
    def cost(self) -> Decimal | None:
        """Of answering one trace."""
        costs = total(each.answer_cost for each in self.judged.values())
        return None if costs is None or not self.judged else costs / self.scored

    @property
    def cost_per_thousand(self) -> Decimal | None:
        return None if self.cost is None else self.cost * 1000

    @cached_property
    def cost_is_estimate(self) -> bool:
        return any(each.cost_is_estimate for each in self.judged.values())

    @cached_property
    def latency_ms(self) -> float | None:
        known = [ms for each in self.judged.values() if (ms := each.answer_latency_ms) is not None]
        return median(known) if known else None

    @cached_property
    def same_tool(self) -> float | None:
        """Of the moves where the baseline called tools, the share with the same tools called."""
        moves = sum(each.tool_moves for each in self.judged.values())
        return sum(each.same_tool_moves for each in self.judged.values()) / moves if moves else None
