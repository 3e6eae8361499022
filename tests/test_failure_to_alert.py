"""From a failure to an issue, a fix, a regression and an alert, through the real server."""

import time

import pytest
from playwright.sync_api import expect

from tests.fakes.receiver import Receiver
from tests.support.investigator import simulated
from tests.support.otlp_bodies import JSON, as_json, chat, span, trace_id
from tests.support.server import wait_for

pytestmark = pytest.mark.server

SLOW = {"field": "latency", "op": "gt", "value": 60}
QUICK_ENOUGH = {
    "name": "Quick enough",
    "steps": [
        {
            "id": "slow",
            "kind": "filter",
            "conditions": [SLOW],
            "routes": {"yes": "fail", "no": "pass"},
        }
    ],
}


def send(server, trace, release, *, fails, seconds_ago=0):
    now = time.time_ns() - seconds_ago * 10**9
    common = {"trace": trace, "startTimeUnixNano": str(now), "endTimeUnixNano": str(now + 10**6)}
    error = {"status": {"code": 2, "message": f"Order {trace}07 not found"}} if fails else {}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    spans = [
        span(1, name="support", **common, **error),
        span(2, chat(f"Refund order {trace}07"), parent=1, **common),
        span(3, tool, parent=1, name="refund", **common, **error),
    ]
    body = as_json(*spans, resource={"service.version": release})
    assert server.request("POST", "/v1/traces", body, {"Content-Type": JSON})[0] == 200


def test_from_a_failure_to_an_alert_on_its_regression(server, page, provider):
    def press(name, role="button"):
        with page.expect_navigation():
            page.get_by_role(role, name=name, exact=True).first.click()

    def failures():
        return [group["count"] for group in server.api("GET", "/failures")["items"]]

    provider.respond = simulated
    slug = server.start().create_project()
    connection = {"name": "main", "provider": "openai_compatible", "api_key": "key"}
    server.api("POST", "/connections", connection | {"base_url": provider.url})
    server.api("POST", "/evals", QUICK_ENOUGH)
    for trace in (1, 2, 3):
        send(server, trace, "1.0", fails=trace < 3, seconds_ago=600)
    page.goto(server.sign_in_link)

    with Receiver() as receiver:
        press("Alerts", "link")
        press("Channels", "link")
        press("Add webhook", "link")
        page.get_by_label("Name").fill("On call")
        page.get_by_label("Address", exact=True).fill(receiver.address)
        press("Save")
        secret = page.locator("#secret").inner_text()
        press("Alerts", "link")
        press("New rule", "link")
        page.get_by_role("link", name="Regressed issues").click()
        press("Save")

        wait_for(lambda: failures() == [2])
        press("Failures", "link")
        expect(page.locator("#groups tbody tr")).to_contain_text(["not found"])
        press("Open issue")
        expect(page.locator("#root-cause")).to_contain_text("refund")
        issue_url = page.url

        press("Investigate", "link")
        page.get_by_label("Model").fill("gpt-4o")
        press("Start investigation")
        expect(page.locator("#investigation")).to_contain_text("Written by a model")
        expect(page.get_by_role("link", name=trace_id(1))).to_be_visible()

        page.goto(issue_url)
        page.get_by_label("Fixed in release").fill("1.1")
        press("Mark fixed")
        send(server, 4, "1.1", fails=False)
        send(server, 5, "1.1", fails=True, seconds_ago=300)  # it arrives late
        send(server, 6, "1.0", fails=True)  # on the release before the fix
        wait_for(lambda: failures() == [4])
        page.reload()
        expect(page.locator("#holding")).to_contain_text("has run 1 trace")
        assert receiver.requests == []

        send(server, 7, "1.1", fails=True)
        assert "not found" in str(receiver.wait_for("alert.fired", secret))
        page.reload()
        page.locator("#regression").get_by_role("link").click()
        expect(page.locator("main")).to_contain_text(trace_id(7))

        press("Overview", "link")
        expect(page.locator("main")).to_contain_text("Firing")
        expect(page.locator("#issues")).to_have_text("1")
        expect(page.locator("#failures")).to_have_text("5")

        page.goto(issue_url)
        press("Mark fixed")
        receiver.wait_for("alert.cleared", secret)
        assert receiver.types == ["alert.fired", "alert.cleared"]

    wait_for(lambda: server.api("GET", "/usage")["executions"]["evals"] == 7)
    page.goto(f"{server.url}/p/{slug}/settings/usage/")
    for kind, used in {"evals": "7", "agents": "3", "alerts": "1"}.items():
        expect(page.locator(f"#{kind}")).to_have_text(used)
    server.command("check_ledger")
