from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.issues import services, watch
from apps.issues.evidence import healthy_traces
from tests.support import walks
from tests.support.failures import failing_spans, group_all
from tests.support.issues import (
    ago,
    current,
    fail,
    failing_traces,
    kinds,
    open_issue,
    run_spans,
    store,
    succeed,
)


def names(traces):
    return sorted(trace.external_id for trace in traces)


def fail_many(project, count, *, prefix="t", at=None, **options):
    spans = (failing_spans("Timed out", at=at or timezone.now(), **options) for _ in range(count))
    store(project, {f"{prefix}{number}": each for number, each in enumerate(spans)})


def test_a_group_has_one_issue_and_projects_count_on_their_own(project, other_project):
    issue = open_issue(project)
    again, is_new = services.open_from_group(issue.origin)

    assert (again, is_new, issue.title) == (issue, False, "look_up: Order <n> not found")
    assert (open_issue(project, "b", "Timed out").number, open_issue(other_project).number) == (
        2,
        1,
    )


def test_the_threshold_opens_one_issue(project):
    fail_many(project, 9)
    assert not project.issues.exists()

    fail_many(project, 1, prefix="tenth")
    issue = project.issues.get()
    assert (issue.traces, issue.impact, issue.events.get().actor) == (10, 10, "")

    fail_many(project, 10, prefix="more")
    assert kinds(project.issues.get()) == ["opened"]


def test_a_retry_loop_counts_as_one_trace(project):
    store(project, {"loop": run_spans(*[("look_up", {}, "Timed out")] * 12)})

    assert (project.failures.count(), project.issues.count()) == (12, 0)


def test_old_history_opens_nothing(project):
    fail_many(project, 30, at=ago(hours=25))
    fail_many(project, 1, prefix="now")

    assert not project.issues.exists()


def test_a_flood_of_kinds_opens_the_largest_and_the_rest_later(project):
    watch.threshold_set(project, 1)
    traces = {f"t{n}": failing_spans("Broke", tool=f"tool_{n}", at=ago()) for n in range(12)}
    store(project, traces | {"again": failing_spans("Broke", tool="tool_11", at=ago())})
    assert (project.issues.count(), project.issues.get(number=1).origin.tool) == (10, "tool_11")

    for issue in project.issues.all():
        issue.events.update(created_at=timezone.now() - timedelta(minutes=61))
    fail(project, "later", "Broke", tool="tool_10")
    assert project.issues.count() == 11


def test_the_threshold_can_be_turned_off(project):
    watch.threshold_set(project, None)
    fail_many(project, 12)

    assert not project.issues.exists()


@pytest.mark.parametrize("state", ["ignored", "merged"])
def test_an_ignored_or_merged_issue_is_never_opened_again(project, state):
    other, issue = open_issue(project), open_issue(project, "b", "Timed out")
    services.ignore(issue) if state == "ignored" else services.merge(issue, other)

    fail_many(project, 12)

    assert (project.issues.count(), current(issue).state) == (2, state)


def test_an_evals_issue_takes_its_later_groups_and_only_passes_are_healthy(project):
    succeed(project, "unscored")
    step = walks.filter_step() | {"conditions": [{"field": "user", "op": "is", "value": "good"}]}
    quality = walks.make(project, step)
    issue, _ = services.open_from_eval(quality)
    succeed(project, "bad", user_id="bad")
    succeed(project, "good", user_id="good")
    succeed(project, "also bad", agent="sales")
    walks.run()
    group_all()

    assert (issue.title, issue.groups.count()) == ("Failures of Quality", 2)
    assert names(failing_traces(issue)) == ["also bad", "bad"]
    assert names(healthy_traces(issue)) == ["good"]
    assert services.open_from_eval(quality) == (issue, False)


def test_chosen_traces_bring_their_groups(project):
    chosen = [fail(project, "failed").trace_id, succeed(project, "rude").id]
    issue = services.open_from_traces(project, chosen)
    fail(project, "later", "Order 8 not found")
    fail(project, "unrelated", "Timed out")
    succeed(project, "fine")
    succeed(project, "of another agent", agent="sales")

    assert names(failing_traces(issue)) == ["failed", "later", "rude"]
    assert names(healthy_traces(issue)) == ["fine"]


def test_a_bad_choice_opens_nothing(project, other_project):
    own, foreign = succeed(project, "own").id, succeed(other_project, "foreign").id

    for ids, title, message in [
        ([own], " ", "Give a title"),
        ([own, foreign], "Rude", "no longer exists"),
        ([], "Rude", "from 1 to 500"),
    ]:
        with pytest.raises(ValidationError, match=message):
            services.open_from_traces(project, ids, title)
    assert not project.issues.exists()
