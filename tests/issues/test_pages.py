import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.models import Entry
from apps.issues import services, tasks, watch
from apps.organizations.models import Role
from tests.support import walks
from tests.support.issues import current, fail, kinds, open_issue, run_spans, store, succeed
from tests.support.people import client_of, join

ISSUES = "/p/shop/issues/"


def test_from_a_group_to_fixed_and_regressed(web, project):
    group = fail(project, "a").group
    url = f"{ISSUES}new/group/{group.id}/"
    assert url in web.get("/p/shop/failures/").text
    assert web.post(url).url == f"{ISSUES}1/"
    assert "Issue #1" in web.get("/p/shop/failures/").text

    page = web.post(f"{ISSUES}1/", {"action": "fix", "release": "v2"}, follow=True).text
    assert "No trace has named release <code>v2</code> yet" in page
    succeed(project, "fine", release="v2")
    assert "has run 1 trace that should have the fix" in web.get(f"{ISSUES}1/").text
    assert "No open issues" in web.get(ISSUES).text

    trace_id = fail(project, "back", release="v2").trace_id
    assert f'with <a href="/p/shop/traces/{trace_id}/">this trace' in web.get(f"{ISSUES}1/").text
    assert "Regressed" in web.get(ISSUES).text


def test_each_action_is_in_the_history_and_the_audit_log(web, project, owner):
    other, issue = open_issue(project), open_issue(project, "b", "Timed out")
    for form in [
        {"action": "assign", "assignee": owner.id},
        {"action": "rename", "title": "Slow <b>look-ups</b>"},
        {"action": "comment", "text": "<i>Mine</i>"},
        {"action": "ignore"},
        {"action": "reopen"},
        {"action": "merge", "into": "#1"},
    ]:
        page = web.post(issue.get_absolute_url(), form, follow=True)

    assert kinds(issue)[1:] == ["assigned", "renamed", "commented", "ignored", "reopened", "merged"]
    assert page.context["issue"] == other and "&lt;i&gt;Mine" in page.text
    assert Entry.objects.filter(kind="issue", name="#2", actor_name=owner.email).count() == 6
    assert f'href="{ISSUES}1/"' in web.get(issue.get_absolute_url()).text


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"action": "merge", "into": "99999999999999999999999"}, "no issue with that number"),
        ({"action": "merge", "into": "1"}, "Choose another issue"),
        ({"action": "fix", "release": "r" * 201}, "at most 200"),
        ({"action": "comment", "text": "c" * 10_001}, "at most 10000"),
    ],
)
def test_a_refusal_keeps_what_was_typed(web, project, form, message):
    issue = open_issue(project)
    page = web.post(issue.get_absolute_url(), form).text

    assert message in page and list(form.values())[1] in page
    assert kinds(issue) == ["opened"]


def test_chosen_traces_open_an_issue_or_join_one(web, project):
    kept, dropped = fail(project, "a"), fail(project, "b", "Timed out")
    assert f'name="trace" value="{kept.trace_id}"' in web.get("/p/shop/traces/").text
    url = f"{ISSUES}new/?trace={kept.trace_id}&trace={dropped.trace_id}&trace=x"
    assert "Give a title" in web.post(url, {"title": ""}).text

    web.post(url, {"group": kept.group_id})
    issue, rude = project.issues.get(), succeed(project, "rude")
    assert (issue.traces, list(issue.groups.all())) == (2, [kept.group])

    web.post(f"{ISSUES}new/?trace={rude.id}", {"into": "1"})
    assert (current(issue).traces, kinds(issue)) == (3, ["opened", "added"])
    assert "Issue #1" in web.get(f"/p/shop/traces/{rude.id}/").text


def test_an_evals_page_opens_its_issue_which_outlives_it(web, project):
    quality = walks.make(project)
    url = f"{ISSUES}new/eval/{quality.id}/"
    assert url in web.get(f"/p/shop/evals/{quality.id}/").text
    assert "Every failure of the eval" in web.post(url, follow=True).text

    quality.delete()
    assert "Failures of Quality" in web.get(f"{ISSUES}1/").text
    assert "It has no traces now" in web.get(f"{ISSUES}1/brief.md").text


def test_the_threshold_is_a_setting(web, project):
    assert "greater than or equal to 1" in web.post(f"{ISSUES}threshold/", {"traces": 0}).text
    assert "only by hand" in web.post(f"{ISSUES}threshold/", {"traces": ""}, follow=True).text
    assert watch.threshold_of(project).traces is None


def test_a_viewer_reads_and_is_offered_no_action(project):
    issue = open_issue(project)
    page = client_of(join(project.organization, Role.VIEWER).user).get(issue.get_absolute_url())

    assert "Order 7 not found" in page.text and 'name="action"' not in page.text


def test_the_list_filters_by_state_and_assignee(web, project, owner):
    mine, theirs = open_issue(project), open_issue(project, "b", "Timed out")
    services.assign(mine, owner)
    services.ignore(theirs)

    def listed(query):
        return list(web.get(ISSUES + query).context["page"])

    assert (listed("?mine=1"), listed("?state=ignored")) == ([mine], [theirs])
    assert listed("?state=ignored&mine=1") == []


def test_queries_do_not_grow_with_issues_traces_or_history(web, api, project, owner):
    issue = open_issue(project)

    def grow(batch, size):
        for n in range(size):
            open_issue(project, f"{batch}{n}", "Broke", tool=f"{batch}{n}")
            services.mark_fixed(issue, f"{batch}{n}")
            fail(project, f"back{batch}{n}", release=f"{batch}{n}")
        store(project, {f"ok{batch}{n}": run_spans(("look_up", {})) for n in range(size)})
        services.mark_fixed(issue, f"{batch}0")
        tasks.sweep()
        with CaptureQueriesContext(connection) as queries:
            for url in ("", "1/", "1/brief/"):
                assert web.get(ISSUES + url).status_code == 200
            for url in ("", "/1", "/1/traces", "/1/history"):
                assert api.get(f"/api/v1/issues{url}").status_code == 200
        return sum(query["sql"].lstrip("(").startswith("SELECT") for query in queries)

    assert grow("a", 6) == grow("b", 8)
