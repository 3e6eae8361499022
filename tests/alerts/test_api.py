import pytest

from tests.support.alerts import check

RULE = {"kind": "pass_rate", "eval": "Quality", "threshold": 90, "channels": ["Email"]}


def send(api, method, path, body=None):
    return getattr(api, method)(f"/api/v1/alerts/{path}", body, content_type="application/json")


def test_a_rule_from_start_to_end(api, email, walked):
    made = send(api, "post", "rules", RULE).json()
    own = f"rules/{made['id']}"
    assert (made["state"], made["min_count"], made["eval"]) == ("checking", 20, "Quality")
    assert send(api, "put", own, RULE | {"min_count": 2}).json()["channels"] == ["Email"]
    walked(failed=2)
    check()

    (rule,) = api.get("/api/v1/alerts/rules").json()["items"]
    (incident,) = api.get("/api/v1/alerts/incidents?open=true").json()["items"]
    assert (rule["state"], rule["reading"]["value"]) == ("firing", "0.0%")
    assert incident["rule_id"] == rule["id"]

    assert send(api, "post", f"{own}/pause").json()["state"] == "paused"
    assert send(api, "post", f"{own}/resume").json()["state"] == "checking"
    assert send(api, "put", own, {"kind": "new_issues"}).status_code == 422
    assert send(api, "delete", own).status_code == 204
    assert api.get("/api/v1/alerts/incidents?open=true").json()["count"] == 0
    assert "paused" in api.get(f"/api/v1/alerts/incidents/{incident['id']}").json()["ending"]


def test_a_rule_on_issues_needs_only_its_kind(api):
    made = send(api, "post", "rules", {"kind": "regressed_issues"}).json()
    assert (made["name"], made["eval"], made["threshold"]) == ("Any regressed issue", None, None)


def test_a_lone_surrogate_is_stored_as_a_replacement(api):
    rule = {"kind": "spend", "threshold": 5, "name": "a\ud800", "agent": "b\ud800"}
    made = send(api, "post", "rules", rule).json()
    assert (made["name"], made["agent"]) == ("a\ufffd", "b\ufffd")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"eval": "Nope"}, "No eval is named “Nope”."),
        ({"eval": ""}, "eval: This field is required."),
        ({"channels": ["\ud800"]}, "No channel is named"),
        ({"agent": "support"}, "agent: A rule of this kind has none."),
        ({"threshold": None}, "threshold: This field is required."),
        ({"window_minutes": 7}, "window_minutes: Select a valid choice."),
        ({"treshold": 1}, "Extra inputs"),
    ],
)
def test_a_refusal_names_what_is_wrong(api, eval, email, changes, said):
    reply = send(api, "post", "rules", RULE | changes)
    assert reply.status_code == 422 and said in str(reply.json()["detail"])


def test_a_made_up_name_fits_its_column_whatever_the_script(api):
    rule = {"kind": "spend", "threshold": 5, "agent": "ผู้ช่วย" * 20}
    assert len(send(api, "post", "rules", rule).json()["name"]) <= 80


@pytest.mark.parametrize("path", ["alerts/rules", "alerts/incidents", "issues", "failures"])
@pytest.mark.parametrize("name", ["limit", "offset"])
def test_a_list_refuses_a_huge_number(api, path, name):
    assert api.get(f"/api/v1/{path}?{name}={10**30}").status_code == 422
