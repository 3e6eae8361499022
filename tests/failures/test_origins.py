from datetime import timedelta

import pytest

from apps.failures.origins import origins
from apps.traces.records import SpanRecord
from tests.support.traces import START


def span(name, parent="", error="", *, at=0, kind="tool"):
    started_at = START + timedelta(seconds=at)
    return SpanRecord(name, started_at, parent, kind=kind, latency_ms=500, error=error)


def root(error=""):
    return span("root", error=error, kind="agent")


FAILED, WENT_ON = span("a", "root", "TimeoutError: no reply"), span("b", "root", at=5, kind="llm")
TREES = {
    "repeated": ([root("x"), span("step", "root", "x"), span("a", "step", "x")], ["a"]),
    "wrapped in other words": ([root("The run failed"), FAILED], ["a"]),
    "through a span with no status": (
        [root("y"), span("step", "root", kind="other"), span("a", "step", "x")],
        ["a"],
    ),
    "through a span that was never sent": ([root("x"), span("a", "lost", "x")], ["a"]),
    "quoted after other work": ([root("ToolError: a said no reply"), FAILED, WENT_ON], ["a"]),
    "a bare status after other work": ([root("Error"), FAILED, WENT_ON], ["a"]),
    "beside a parallel call": ([root("y"), FAILED, span("b", "root", at=0.1)], ["a"]),
    "handled, then another failure": ([root("Too many steps"), FAILED, WENT_ON], ["root", "a"]),
    "two tools": ([root("y"), FAILED, span("b", "root", "y", at=2)], ["a", "b"]),
    "two tries": ([root(), span("a", "root", "x"), span("b", "root", "x", at=2)], ["a", "b"]),
    "a cycle": ([span("a", "b", "x"), span("b", "a", "x", at=1)], ["b"]),
    "healthy": ([root(), WENT_ON], []),
}


@pytest.mark.parametrize(("spans", "expected"), TREES.values(), ids=TREES)
def test_a_failure_counts_where_it_began(spans, expected):
    for order in (spans, spans[::-1]):
        assert [each.external_id for each in origins(order)] == expected


def test_a_span_that_gave_no_reason_takes_its_wrappers():
    spans = [root("Out of stock"), span("step", "root", "Error"), span("a", "step", "Error")]

    assert [(s.external_id, s.error) for s in origins(spans)] == [("a", "Out of stock")]


def test_a_very_deep_tree():
    spans = [span(str(n), str(n - 1) if n else "", "x") for n in range(5000)]

    assert [each.external_id for each in origins(spans)] == ["4999"]
