import pytest

from tests.support import walks
from tests.support.issues import current, fail, kinds, open_issue, succeed

URL = "/api/v1/issues"


def send(api, method, path, **body):
    return getattr(api, method)(URL + path, body, content_type="application/json")


def test_a_coding_agents_round(api, project, owner):
    group = fail(project, "a", user_id="ann").group
    made, again = (send(api, "post", "", group=group.id) for _ in range(2))
    assert (made.status_code, again.status_code, made.json()["groups"]) == (201, 200, [group.id])
    [listed] = api.get(URL).json()["items"]
    assert (listed["number"], listed["impact"], listed["assignee"]) == (1, 6, None)

    text = api.get(f"{URL}/1/brief")
    assert text["Content-Type"] == "text/markdown; charset=utf-8"
    assert "error: Order 7 not found" in text.text

    assert send(api, "post", "/1/comments", text="On it\0").json()["actor"].startswith("Tests")
    send(api, "patch", "/1", state="fixed", release="v2", assignee=owner.email.upper())
    succeed(project, "fine", release="v2")
    shown = api.get(f"{URL}/1").json()
    assert (shown["assignee"], shown["since_fix"]["traces"]) == (owner.email, 1)
    assert [api.get(URL + q).json()["count"] for q in ("", "?state=fixed", "?state=all")] == [
        0,
        1,
        1,
    ]

    fail(project, "back", release="v2")
    latest = api.get(f"{URL}/1/history").json()["items"][0]
    assert (latest["kind"], latest["trace"]) == ("regressed", "back")
    evidence = api.get(f"{URL}/1/traces?limit=1").json()
    assert (evidence["count"], [item["id"] for item in evidence["items"]]) == (2, ["back"])


def test_it_opens_from_an_eval_or_traces_and_merges(api, project):
    succeed(project, "rude")
    assert send(api, "post", "", eval=walks.make(project).id).json()["number"] == 1
    assert send(api, "post", "", traces=["rude"], title="Rude").json()["traces"] == 1

    merged = send(api, "patch", "/2", merged_into=1).json()
    assert (merged["state"], merged["merged_into"]) == ("merged", 1)
    assert api.get(f"{URL}/1").json()["traces"] == 1


def test_another_projects_objects_open_nothing(api, other_project):
    group = fail(other_project, "theirs").group
    theirs = [{"group": group.id}, {"eval": walks.make(other_project).id}, {"traces": ["theirs"]}]

    for body in [*theirs, {}, {"group": 10**30}, {"group": 1, "eval": 1}, {"traces": []}]:
        assert send(api, "post", "", title="x", **body).status_code == 422, body


@pytest.mark.parametrize(
    "body",
    [
        {"state": "regressed"},
        {"release": "v2"},
        {"stat": "fixed"},
        {"assignee": "nobody@example.com"},
        {"merged_into": 1},
        {"merged_into": 7},
    ],
)
def test_a_refused_change_changes_nothing(api, project, body):
    issue = open_issue(project)

    assert send(api, "patch", "/1", title="New", **body).status_code == 422
    assert (current(issue).own_title, kinds(issue)) == ("", ["opened"])
