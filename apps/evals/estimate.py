"""What a re-score would cost, before it starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import ceil
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.billing import executions
from apps.core.batches import batched
from apps.evals import offers
from apps.evals.counting import Period, count_walks
from apps.evals.definition import COSTLY, ENDINGS, Definition, Step
from apps.evals.hours import WALK_SUMS
from apps.evals.judging import Judging
from apps.evals.models import Eval, Version, Walk
from apps.evals.unit import by_id, load_units, meeting
from apps.providers.endpoint import Endpoint
from apps.providers.prices import Tokens
from apps.traces.filters import Condition, select_traces
from apps.traces.models import Trace

MAX_RESCORE = 50_000
CHUNK = 10_000
EXAMPLES = 20
CHARACTERS_PER_TOKEN, VERDICT_TOKENS = 4, 150


@dataclass(frozen=True)
class Estimate:
    traces: int  # the walks that would begin
    skipped: int  # already scored under this version
    left_out: int  # older than the newest 50,000, and meeting the filters
    min_units: int
    max_units: int
    units: int | None  # expected from this version's walks so far, if it has enough
    audit_units: int  # at most; not part of the figures above
    max_spend: Decimal | None  # audit included; None if a judge is unpriced
    spend: Decimal | None  # expected, like `units`
    refusal: str  # why the plan would refuse them now, if it would


@dataclass
class Survey:
    examples: list[offers.Offer]
    traces: int = 0
    marked: int = 0
    skipped: int = 0
    unwalked: int = 0  # from `first_id` on, whether due or not
    first_id: int = 0  # the oldest trace to offer, if there are too many


def history(eval: Eval, conditions: Sequence[Condition]) -> QuerySet[Trace]:
    traces = by_id(eval.project_id).exclude(status=Trace.Status.RUNNING)
    return meeting(traces, eval.project, conditions).order_by("-id")


def survey(eval: Eval, conditions: Sequence[Condition]) -> Survey:
    """Go through history as a re-score would, changing nothing.

    The database first sets aside what cannot be due, which is most of a long history.
    """
    definition, traces = eval.version.definition, _candidates(eval, conditions)
    if definition.scope == "trace" and definition.sample_rate < 1:
        traces = traces.filter(sample_key__lt=ceil(definition.sample_rate * 2**63))
    standing = eval.version.walks.filter(replaced=False).exclude(state=Walk.State.ERRORED)
    is_walked = Exists(standing.filter(trace=OuterRef("id")))
    seen = _go_through(eval, traces.filter(~is_walked))
    # By subtraction, which spares a second join of all traces and walks.
    seen.skipped += max(0, traces.filter(id__gte=seen.first_id).count() - seen.unwalked)
    return seen


def _go_through(eval: Eval, traces: QuerySet[Trace]) -> Survey:
    version, seen, conversations = eval.version, Survey([]), set()
    ids = traces.order_by("-id").values_list("id", flat=True)
    for chunk in batched(ids.iterator(CHUNK), CHUNK):
        found = offers.sort(eval.project, version, chunk)
        repeats = [offer.id for offer, why in found.left if why == offers.Why.DEDUP]
        seen.skipped += len(repeats)
        for offer in found.due:
            if offer.conversation_id in conversations:
                seen.skipped += 1
                continue
            conversations |= {offer.conversation_id} - {""}
            seen.traces += 1
            seen.marked += offer.is_marked(version)
            seen.examples += [offer][: EXAMPLES - len(seen.examples)]
            if seen.traces == MAX_RESCORE:
                seen.first_id = offer.id
                seen.unwalked += chunk.index(offer.id) + 1
                seen.skipped -= sum(each < offer.id for each in repeats)
                return seen
        seen.unwalked += len(chunk)
    return seen


def _candidates(eval: Eval, conditions: Sequence[Condition]) -> QuerySet[Trace]:
    """As `history` with the eval's own filters, in the form that suits a read of all of it."""
    own: list[Any] = eval.version.definition.filters
    traces = select_traces(eval.project, [*conditions, *own])
    return traces.exclude(status=Trace.Status.RUNNING)


def rescore_estimate(eval: Eval, conditions: Sequence[Condition] = ()) -> Estimate:
    """`conditions` narrow the history, as in "time is in the last 7 days"."""
    seen, definition = survey(eval, conditions), eval.version.definition
    first, count = definition.steps[0].id, seen.traces
    longest = _paths(definition, max, lambda step: 1)
    audited = max((longest[step.id] for step in definition.steps if step.kind in COSTLY), default=0)
    prices = {step: _price(eval, step, seen.examples) for step in eval.version.judges}
    dearest = _paths(definition, max, lambda step: prices.get(step.id) or Decimal(0))[first]
    units, spend = _so_far(eval.version)
    older = _candidates(eval, conditions).filter(id__lt=seen.first_id)
    return Estimate(
        traces=count,
        skipped=seen.skipped,
        left_out=older.count(),
        min_units=count * _paths(definition, min, lambda step: 1)[first],
        max_units=count * longest[first],
        units=None if units is None else round(count * units),
        audit_units=seen.marked * audited if definition.steps[0].kind not in COSTLY else 0,
        max_spend=None if None in prices.values() else count * dearest,
        spend=None if spend is None else count * spend,
        refusal=executions.admit(eval.project).refusal,
    )


def _paths(definition: Definition, pick: Callable, weight: Callable[[Step], Any]) -> dict[str, Any]:
    """The weight of the lightest or heaviest way from each step to an ending."""
    totals = dict.fromkeys(ENDINGS, 0)
    for step in reversed(definition.order):
        totals[step.id] = weight(step) + pick(totals[target] for target in step.routes.values())
    return totals


def _price(eval: Eval, step_id: str, examples: list[offers.Offer]) -> Decimal | None:
    """Of one call to a judge, from the length of a few prompts."""
    judging = Judging.of(eval.project, eval.version, step_id)
    walks = [
        Walk(version=eval.version, trace_id=offer.id, conversation_id=offer.conversation_id)
        for offer in examples
    ]
    lengths = [len(judging.prompt(u, {}).text) for _, u in load_units(eval.project_id, walks) if u]
    if not lengths or not (choice := judging.choice):
        return Decimal(0)
    tokens = Tokens(sum(lengths) // len(lengths) // CHARACTERS_PER_TOKEN, VERDICT_TOKENS)
    return Endpoint.of(choice.connection).cost(choice.model, tokens)


def _so_far(version: Version) -> tuple[float | None, Decimal | None]:
    """The units and spend of an average walk."""
    which = Q(eval=version.eval_id, version=version)
    which &= ~Q(state__in=[Walk.State.ERRORED, Walk.State.RUNNING])
    rows = count_walks(which, Period(), "version", sums=WALK_SUMS)
    if not rows or rows[0]["total"] < EXAMPLES:
        return None, None
    sums, count = rows[0], rows[0]["total"]
    spend = (sums["spend__sum"] + sums["audit_spend__sum"]) / count
    return sums["units__sum"] / count, None if sums["unpriced_calls__sum"] else spend
