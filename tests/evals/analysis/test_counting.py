"""The rollups against the plain count, whatever is done to walks."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.core.management.sql import emit_post_migrate_signal
from django.db.models import Q

from apps.evals.counting import Period, count_results, count_walks
from apps.evals.hours import RESULT_KEYS, WALK_KEYS, WALK_SUMS, ResultHour, WalkHour
from apps.evals.models import Result, Walk
from apps.evals.rates import Counts, counts_by_eval, waiting_reviews
from apps.evals.services import eval_delete
from tests.evals.analysis.rows import CALL, add_walk
from tests.support.traces import START


def moment(dice):
    return START + timedelta(minutes=15 * dice.randrange(16), microseconds=dice.choice([0, 0, -1]))


def change(eval, dice):
    some = Walk.objects.filter(id__in=[w.id for w in eval.walks.all() if dice.random() < 0.3])
    results = Result.objects.filter(walk__in=some)
    judged = {"cheap": True, "judge": dice.random(), "spend": dice.choice([CALL, None])}
    audit = {"audit": {"judge": 0.5}, "audit_state": "waiting", "in_review": True}
    for _ in range(2):
        dice.choice(
            [
                lambda: add_walk(eval, "passed", at=moment(dice), **judged),
                lambda: add_walk(eval, "failed", at=moment(dice), cheap=False, **audit),
            ]
        )()
    dice.choice(
        [
            lambda: some.update(state="failed", original_state="passed"),
            lambda: some.update(state="errored", reason="timeout", in_review=False, units=7),
            lambda: some.update(replaced=dice.random() < 0.5),
            lambda: some.update(traced_at=moment(dice)),
            lambda: some.update(owner="a worker"),
            lambda: results.update(simulated=True, spend=3 * CALL),
            results.delete,
            some.delete,
        ]
    )()


def summed(rows, keys, amounts):
    found = Counter()
    for row in rows:
        for name in amounts:
            found[*(row[key] for key in keys), name] += row[name] or 0
    return +found


def assert_counts_match(eval, start, end):
    walks = {w.id: vars(w) for w in eval.walks.all() if start <= w.traced_at < end}
    keys, amounts = ("replaced", *WALK_KEYS), ["total", *(f"{n}__sum" for n in WALK_SUMS)]
    plain = [w | {f"{n}__sum": w[n] for n in WALK_SUMS} | {"total": 1} for w in walks.values()]
    rows = count_walks(Q(eval=eval), Period(start, end), *keys, sums=WALK_SUMS)
    assert summed(rows, keys, amounts) == summed(plain, keys, amounts)

    keys, amounts = ("replaced", *RESULT_KEYS), ["total", "called", "with_price", "cost"]
    plain = [
        vars(r)
        | {"replaced": walks[r.walk_id]["replaced"], "total": 1, "cost": r.spend}
        | {"called": bool(r.model), "with_price": bool(r.model) and r.spend is not None}
        for r in Result.objects.filter(walk__in=walks)
    ]
    rows = count_results(eval.version, Period(start, end))
    assert summed(rows, keys, amounts) == summed(plain, keys, amounts)


@pytest.mark.parametrize("seed", range(3))
def test_counts_follow_every_change(eval, seed):
    dice = random.Random(seed)
    for _ in range(25):
        change(eval, dice)
        assert_counts_match(eval, *sorted([moment(dice), moment(dice)]))
    assert_counts_match(eval, START - timedelta(1), START + timedelta(1))

    eval_delete(eval)

    assert not WalkHour.objects.exists() and not ResultHour.objects.exists()


def test_a_migration_fills_an_empty_rollup(eval):
    add_walk(eval, "passed", cheap=True, judge=0.9)
    WalkHour.objects.all().delete()

    emit_post_migrate_signal(0, False, "default")

    assert_counts_match(eval, START - timedelta(1), START + timedelta(1))


def test_rates_are_of_one_project_and_period(project, other_project, eval):
    for minutes, state in [(0, "passed"), (10, "passed"), (70, "failed"), (130, "errored")]:
        add_walk(eval, state, cheap=True, at=START + timedelta(minutes=minutes))
    add_walk(eval, "errored", cheap=True, replaced=True)
    add_walk(eval, "waiting", cheap=True, in_review=True)
    period = (START + timedelta(minutes=10), START + timedelta(minutes=130))

    assert counts_by_eval(project) == {eval.id: Counts(passed=2, failed=1, errored=1, waiting=1)}
    assert counts_by_eval(project, *period) == {eval.id: Counts(passed=1, failed=1)}
    assert waiting_reviews(project) == {eval.id: 1}
    assert counts_by_eval(other_project, eval_id=eval.id) == waiting_reviews(other_project) == {}
