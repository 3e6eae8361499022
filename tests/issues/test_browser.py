import pytest
from playwright.sync_api import expect

from tests.support.data import write_jsonl


@pytest.mark.server
def test_ticked_traces_become_an_issue_whose_brief_is_copied(server, page, tmp_path):
    server.start()
    slug = server.create_project()
    rows = [
        {"id": f"t{n}", "agent": "support", "input": f"<b>Q{n}", "output": "No."} for n in "abc"
    ]
    server.command("import_traces", "--project", slug, write_jsonl(tmp_path / "t.jsonl", rows))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(server.sign_in_link)
    page.goto(f"{server.url}/p/{slug}/traces/")

    expect(page.get_by_role("button", name="Open issue")).to_be_hidden()
    page.get_by_label("Choose trace ta").check()
    page.get_by_label("Choose trace tc").check()
    page.get_by_role("button", name="Open issue").click()
    page.get_by_label("Title").fill("Curt answers")
    page.get_by_role("button", name="Open issue").click()

    expect(page.locator("#evidence tbody tr")).to_have_count(2)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    _, brief = server.request("GET", "/api/v1/issues/1/brief")
    assert page.evaluate("navigator.clipboard.readText()") == brief.decode()
