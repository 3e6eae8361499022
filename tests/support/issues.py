"""Traffic and issues for tests, at times that count from now."""

from datetime import timedelta

from django.utils import timezone

from apps.issues import services
from apps.issues.evidence import newest_ids
from apps.traces.dialects.messages import read_messages
from apps.traces.files.turns import turn_spans
from apps.traces.records import SpanRecord
from apps.traces.store import store_traces
from tests.support.failures import add_failure, group_all


def ago(**length):
    return timezone.now() - timedelta(**length)


def fail(project, name, error="Order 7 not found", **options):
    return add_failure(project, name, error, **{"at": timezone.now()} | options)


def open_issue(project, name="first", error="Order 7 not found", **options):
    failure = fail(project, name, error, **{"at": ago(hours=2)} | options)
    return services.open_from_group(failure.group)[0]


def run_spans(*calls, at=None, agent="support", asked="Where is my order?", **facts):
    """A trace of tool calls, each a name, its arguments and perhaps an error."""
    at = at or timezone.now()
    spans = [SpanRecord("root", at, name=agent, kind="agent", input=asked, facts=facts)]
    for number, (tool, arguments, *error) in enumerate(calls):
        step = SpanRecord(
            f"step-{number}", at + timedelta(milliseconds=number), "root", tool, "tool"
        )
        step.input, step.error = arguments, "".join(error)
        spans.append(step)
    return spans


def store(project, traces):
    store_traces(project, traces)
    group_all()


def succeed(project, name, **options):
    store(project, {name: run_spans(**options)})
    return project.traces.get(external_id=name)


def current(issue):
    issue.refresh_from_db()
    return issue


def kinds(issue):
    return list(issue.events.order_by("id").values_list("kind", flat=True))


def tau_spans(row, system_prompt, at):
    """A conversation of tau-airline as a trace whose tool errors are failed spans."""
    messages = read_messages([{"role": "system", "content": system_prompt}, *row["messages"]])
    spans, _ = turn_spans({"messages": messages}, row["model"], at)
    for span in spans:
        span.parent_id = "root"
        if span.kind == "tool" and str(span.output).startswith("Error"):
            span.error = span.output
    return [SpanRecord("root", at, name="airline", kind="agent"), *spans]


def failing_traces(issue):
    return issue.project.traces.filter(id__in=newest_ids(issue, 1000))
