from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from apps.alerts import checks
from apps.alerts.models import Delivery, Incident, Report, Rule
from apps.alerts.services import rule_pause
from apps.issues import services as issues
from apps.issues.models import Event, Issue
from apps.traces.deletion import traces_delete
from tests.support.alerts import add_channel, add_rule, check, deliver, events
from tests.support.failures import add_failure
from tests.support.walks import charged


def opened(project, title="Broken"):
    return issues.create(project, "by hand", title)


def regress(issue):
    Issue.objects.filter(id=issue.id).update(state="regressed")
    issues.note(issue, "regressed")


def pass_time(minutes):
    shift = timedelta(minutes=minutes)
    Event.objects.update(created_at=F("created_at") - shift)
    Rule.objects.update(
        watching_since=F("watching_since") - shift, checked_at=F("checked_at") - shift
    )


def test_each_new_issue_is_reported_once(project, other_project, channel, receiver):
    opened(project, "From before the rule")
    add_rule(project)
    opened(other_project)
    first, second = opened(project, "One"), opened(project, "Two")
    check()
    opened(project, "Three")
    check()
    issues.mark_fixed(first)
    check()
    deliver()
    titles = [[issue["title"] for issue in body["data"]["issues"]] for body in receiver.bodies]
    assert titles == [["One", "Two"], ["Three"]]

    issues.ignore(second)
    check()
    assert events(project) == ["fired", "fired", "cleared"] and charged(project) == 2


def test_an_issue_wakes_its_rule_at_once(project, other_project):
    add_rule(project)
    check()
    opened(other_project)
    assert not checks.any_due()

    opened(project)
    assert checks.any_due()
    checks.check_due()
    assert Incident.objects.count() == 1 and not checks.any_due()


def test_each_regression_is_an_incident(project, email):
    add_rule(project, "regressed_issues")
    issues.mark_fixed(issue := opened(project))
    check()
    assert events(project) == []

    regress(issue)
    check()
    issues.mark_fixed(issue)
    regress(issue)
    check()

    assert sorted(events(project)) == ["cleared", "fired", "fired"]
    assert [bool(each.cleared_at) for each in Incident.objects.order_by("id")] == [True, False]


def test_the_minimum_must_fall_within_one_window(project, email):
    add_rule(project, min_count=2)
    opened(project)
    check()
    pass_time(61)
    opened(project)
    check()
    assert events(project) == []

    pass_time(59)
    opened(project)
    check()
    assert Incident.objects.get().summary == "Issue 2 and 1 other opened."


def test_an_issue_that_opened_while_no_worker_ran_is_reported(project, email):
    add_rule(project, window_minutes=5)
    check()
    opened(project)
    pass_time(600)
    check()
    assert events(project) == ["fired"]


def test_an_issue_that_opened_during_a_pause_is_not(project, email):
    rule = rule_pause(add_rule(project), paused=True)
    opened(project)
    assert not checks.any_due()
    rule_pause(rule, paused=False)
    check()
    assert events(project) == []


def test_a_merged_issue_clears_with_the_one_that_took_it(project, email):
    kept = opened(project)
    add_rule(project)
    issues.merge(opened(project), kept)
    check()
    assert events(project) == ["fired"]

    issues.mark_fixed(kept)
    check()
    assert events(project) == ["fired", "cleared"]


def test_the_database_refuses_a_second_report(project):
    add_rule(project)
    opened(project)
    check()
    report = Report.objects.get()
    report.id = None
    with pytest.raises(IntegrityError), transaction.atomic():
        report.save()


def test_a_title_can_neither_mention_nor_link_in_slack(project, receiver):
    add_channel(project, receiver.address, "slack")
    add_rule(project, name="<!here>")
    opened(project, "<!channel> <@U1> <https://evil.test|Sign in> & " + "&" * 150)
    check()
    deliver()

    (body,) = receiver.bodies
    *plain, link = (block["text"] for block in body["blocks"])
    assert {each["type"] for each in plain} == {"plain_text"} and body["mrkdwn"] is False
    assert plain[2]["text"].startswith("Issue 1: &lt;!channel&gt; &lt;@U1&gt; &lt;https")
    assert receiver.requests[0].body.count("<") == 1 and link["text"].startswith(
        "<http://127.0.0.1"
    )


def test_a_deleted_traces_text_is_in_no_message(project, channel, receiver):
    add_rule(project)
    failure = add_failure(project, "t", "Quokka is unwell", at=timezone.now())
    issues.open_from_group(failure.group)
    check()
    deliver()
    assert "Quokka" in receiver.requests[0].body

    traces_delete(project, [failure.trace_id])
    Delivery.objects.update(due_at=timezone.now())
    deliver()

    stored = [list(model.objects.values()) for model in (Rule, Incident, Delivery)]
    assert "Quokka" not in receiver.requests[1].body + str(stored)
