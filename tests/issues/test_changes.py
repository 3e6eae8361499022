import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.audit.models import Entry
from apps.issues import figures, selectors, services, tasks
from apps.issues.brief import brief
from apps.issues.evidence import newest_ids
from apps.issues.models import Issue
from apps.organizations.members import member_remove
from apps.organizations.models import Role
from apps.traces.deletion import traces_delete
from tests.support.issues import (
    ago,
    current,
    fail,
    failing_traces,
    open_issue,
    run_spans,
    store,
    succeed,
)
from tests.support.people import join


def test_impact_ranks_by_recent_traces_and_users(project):
    old = open_issue(project, "old", "Gone", at=ago(days=8), user_id="ann")
    loop = open_issue(project, "loop", "Timed out", user_id="ann")
    wide = open_issue(project, "wide", "Refused", user_id="ann")
    store(
        project, {n: run_spans(*[("look_up", {}, "Timed out")] * 3, user_id="ann") for n in "abc"}
    )
    fail(project, "d", "Refused", user_id="bob")
    services.ignore(open_issue(project, "ignored", "Noise"))
    tasks.sweep()

    ranks = [(issue, issue.impact, issue.traces) for issue in selectors.open_issues(project)]
    assert ranks == [(wide, 12, 2), (loop, 9, 4), (old, 0, 1)]
    assert figures.due() == []


def test_a_large_issue_rests_between_counts(project, monkeypatch):
    monkeypatch.setattr(figures, "LARGE", 0)
    issue = open_issue(project)
    fail(project, "more")
    assert figures.due() == []

    Issue.objects.update(recount_at=issue.recount_at - figures.LARGE_RESTS)
    assert figures.due() == [issue]


def test_impact_fades_with_no_new_failure(project):
    issue = open_issue(project)
    project.failures.update(started_at=ago(days=8))
    Issue.objects.update(recount_at=timezone.now())
    tasks.sweep()

    assert (current(issue).impact, issue.traces, issue.recount_at) == (0, 1, None)


def test_evidence_is_paged_with_each_trace_once(project):
    at = ago(hours=1)
    store(project, {n: run_spans(*[("look_up", {}, "Timed out")] * 2, at=at) for n in "abcde"})
    newest, oldest = succeed(project, "new").id, succeed(project, "old", at=ago(days=1)).id
    tied = list(project.traces.filter(started_at=at).order_by("-id").values_list("id", flat=True))
    issue = services.open_from_traces(project, [newest, oldest, tied[2]])

    pages = [newest_ids(issue, 2, offset) for offset in range(0, 10, 2)]

    assert ([id for page in pages for id in page], issue.traces) == ([newest, *tied, oldest], 7)


@pytest.mark.parametrize("repeats", [1, 30])
def test_a_retry_loop_does_not_crowd_older_traces_off_the_page(project, repeats):
    call = ("look_up", {}, "Timed out")
    older = {str(n): run_spans(call, at=ago(minutes=n)) for n in range(1, 15)}
    store(project, older | {"0": run_spans(*[call] * repeats)})
    issue = services.open_from_traces(project, [succeed(project, "old", at=ago(days=1)).id], "Slow")
    issue.groups.set(project.groups.all())

    assert [project.traces.get(id=id).external_id for id in newest_ids(issue, 2)] == ["0", "1"]


def test_a_merge_hands_over_evidence_history_and_earlier_merges(project, owner):
    first, second = open_issue(project), open_issue(project, "b", "Timed out")
    third = services.open_from_traces(project, [succeed(project, "rude").id], "Rude")
    services.comment(third, "Seen twice")
    services.assign(third, owner)
    services.merge(third, second)
    services.merge(second, first)

    assert (current(first).traces, first.assignee, current(second).traces) == (3, owner, 0)
    assert current(third).merged_into == first
    assert "Seen twice" in [event.text for event in selectors.history(first)]
    assert brief(third).startswith("# Root cause brief for issue 1\n")

    services.mark_fixed(first)
    fail(project, "back", "Timed out")
    assert (current(first).state, current(second).state) == ("regressed", "merged")


def test_merges_cannot_go_in_a_circle(project, other_project):
    first, second = open_issue(project), open_issue(project, "b", "Timed out")
    services.merge(Issue.objects.get(id=second.id), first)

    for into in (second, first, open_issue(other_project)):
        with pytest.raises(ValidationError):
            services.merge(first, into)
    with pytest.raises(ValidationError, match="#2 was merged into #1"):
        services.reopen(second)


def test_only_members_are_assigned_and_only_while_they_stay(project, other_project, owner):
    issue, member = open_issue(project), join(project.organization, Role.MEMBER)
    for other in (
        join(project.organization, Role.VIEWER),
        join(other_project.organization, Role.OWNER),
    ):
        with pytest.raises(ValidationError, match="member of this organization"):
            services.assign(issue, other.user)

    services.assign(issue, member.user)
    assert current(issue).assignee == member.user
    member_remove(member, by=owner)
    assert current(issue).assignee is None


def test_a_deleted_trace_leaves_at_once(project, django_capture_on_commit_callbacks):
    chosen = succeed(project, "rude", user_id="ann")
    issue = services.open_from_traces(project, [chosen.id, fail(project, "a").trace_id])
    fail(project, "b")

    for name, left in [("rude", 2), ("a", 1)]:
        with django_capture_on_commit_callbacks(execute=True):
            traces_delete(project, [project.traces.get(external_id=name).id])
        assert (current(issue).traces, issue.users, failing_traces(issue).count()) == (
            left,
            0,
            left,
        )


def test_no_text_outlives_its_traces_and_the_issue_still_sees_them_return(project, web):
    issue = open_issue(project, error="Secret plan leaked")
    services.mark_fixed(issue)
    fail(project, "back", "Secret plan leaked", release="hush")
    services.mark_fixed(issue)
    assert "Secret plan" in web.get(issue.get_absolute_url()).text

    traces_delete(project, list(project.traces.values_list("id", flat=True)))

    page = web.get(issue.get_absolute_url()).text
    everything = page + brief(current(issue)) + str(list(Entry.objects.values()))
    assert "Secret" not in everything and "hush" not in everything
    assert "a trace that has since been deleted" in page
    fail(project, "once more", "Secret plan leaked")
    assert (current(issue).state, issue.title) == ("regressed", "look_up: Secret plan leaked")
