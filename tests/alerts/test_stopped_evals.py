"""A rule whose eval has stopped scoring says so, once and for free."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from apps.alerts.models import Rule
from apps.billing.accounts import account_of
from apps.evals.services import eval_delete, eval_pause
from tests.support.alerts import add_rule, check, events
from tests.support.billing import execute, subscribe
from tests.support.walks import make


@pytest.fixture
def rule(project, eval, email, walked):
    walked(passed=10)
    fields = {"threshold": Decimal(90), "watching_since": timezone.now() - timedelta(days=8)}
    return add_rule(project, "pass_rate", eval=eval, min_count=10, **fields)


@pytest.mark.parametrize(
    "reason",
    ["is paused", "was deleted", "used up", "errored on 4 of 5", "no trace", "review", "existing"],
)
def test_each_reason_is_said_once(web, project, eval, rule, walked, reason):
    check()
    assert events(project) == []

    {
        "is paused": lambda: eval_pause(eval, paused=True),
        "was deleted": lambda: eval_delete(eval),
        "used up": lambda: subscribe(project, allowance=1) and execute(project, 1),
        "errored on 4 of 5": lambda: walked(errored=4, passed=1),
        "no trace": lambda: walked(passed=10, minutes_ago=61),
        "review": lambda: walked(waiting=3),
        "existing": lambda: make(project, eval=eval, runs_on="existing"),
    }[reason]()
    check()
    check()

    assert events(project) == ["stopped"] and account_of(project).period.alerts == 0
    assert reason in project.incidents.get().summary
    for url in (f"/p/{project.slug}/alerts/", rule.get_absolute_url()):
        assert reason in web.get(url).text and "Not scoring" in web.get(url).text


def test_it_scores_again_only_when_walks_end(project, eval, rule, walked):
    eval_pause(eval, paused=True)
    check()
    walked()
    eval_pause(eval, paused=False)
    check()
    assert events(project) == ["stopped"] and "no trace" in project.incidents.get().summary

    walked(passed=1)
    check()
    assert events(project) == ["stopped", "resumed"]


def test_errors_around_one_half_do_not_flap(project, rule, walked):
    for errored in (6, 4, 6, 4):
        walked(errored=errored, passed=10 - errored)
        check()
    assert events(project) == ["stopped"]


def test_a_long_window_does_not_hide_an_outage(project, rule, walked):
    Rule.objects.update(window_minutes=24 * 60)
    walked(passed=50, minutes_ago=120)
    check()
    assert events(project) == []

    walked(errored=3, keep=True)
    check()
    assert events(project) == ["stopped"]


def test_neither_a_new_rule_nor_a_short_lull_is_a_stop(project, eval, rule, walked):
    Rule.objects.update(window_minutes=5)
    walked(passed=1, minutes_ago=50)
    add_rule(project, "error_rate", eval=make(project, name="Quiet"), threshold=Decimal(5))
    check()
    assert events(project) == []


def test_a_stopped_eval_clears_nothing(project, eval, rule, walked):
    walked(failed=10)
    check()
    walked(passed=10, errored=30)
    check()
    check(minutes_later=60)
    assert events(project) == ["fired", "stopped"]

    eval_delete(eval)
    check()
    assert events(project) == ["fired", "stopped", "closed"]
