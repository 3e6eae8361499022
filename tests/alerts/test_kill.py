"""`kill -9` of the real server while it groups failures, and again while it sends their alert."""

import threading

import pytest

from tests.support.data import write_jsonl
from tests.support.server import wait_for

pytestmark = pytest.mark.production

TRACES, USERS = 10_000, 7
IMPORTS = """
from django.utils import timezone
from apps.alerts.models import Delivery
from apps.failures.models import Failure, Pending
from apps.organizations.models import Project
from tests.support.alerts import add_channel, add_rule
project = Project.objects.get()
"""


def test_nothing_is_lost_or_doubled(server, receiver):
    def value_of(expression):
        code = f"{IMPORTS}print({expression})"
        return server.command("shell", "--no-imports", "-c", code).strip()

    def listed(path, *names):
        return [tuple(item[name] for name in names) for item in server.api("GET", path)["items"]]

    slug = server.start().create_project()
    server.kill()  # so that all of the file waits to be grouped
    secret = value_of(f"add_channel(project, {receiver.address!r}).secret")
    value_of("add_rule(project)")
    rows = [
        {"id": f"t{n}", "input": "Hi", "user_id": f"u{n % USERS}", "error": f"No order {n}"}
        for n in range(TRACES)
    ]
    server.command("import_traces", "--project", slug, write_jsonl(server.folder / "t.jsonl", rows))
    may_answer = threading.Event()
    receiver.around = lambda request, answer: may_answer.wait(120) and answer()

    value_of("Pending.objects.update(due_at=None)")  # or workers may finish before the web is up
    server.start()
    value_of("Pending.objects.update(due_at=timezone.now())")
    wait_for(lambda: listed("/failures"))
    server.kill()
    assert 0 < int(value_of("Failure.objects.count()")) < TRACES

    earlier = len(receiver.requests)
    server.start()
    wait_for(lambda: receiver.requests[earlier:])
    server.kill()
    assert value_of("Delivery.objects.get().state") == "pending"

    unanswered = len(receiver.requests)
    may_answer.set()
    server.start()
    wait_for(lambda: receiver.requests[unanswered:])
    wait_for(lambda: value_of("Pending.objects.count(), Delivery.objects.get().state") == "0 sent")

    assert listed("/failures", "count", "users") == [(TRACES, USERS)]
    assert value_of("Failure.objects.count()") == str(TRACES)
    wait_for(lambda: listed("/issues", "number", "traces") == [(1, TRACES)])
    assert listed("/alerts/incidents", "summary") == [("Issue 1 opened.",)]
    # Only what had no answer is sent again, under the id by which a receiver knows a repeat.
    assert [each["type"] for each in receiver.verified(secret)] == ["alert.fired"] * (
        unanswered + 1
    )
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
    assert server.api("GET", "/usage")["executions"]["alerts"] == 1
    server.command("check_ledger")
