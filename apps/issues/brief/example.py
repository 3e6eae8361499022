"""One failing trace, cut down to what led to the failure."""

from collections.abc import Iterator
from typing import Any

from apps.core.text import as_text, maybe_json
from apps.issues.brief.markdown import labelled, literal, quoted
from apps.issues.brief.runs import TOOL, Run
from apps.issues.brief.sample import Sample
from apps.providers.chat import Message, text_of
from apps.traces.calls import Call, main_call, model_calls
from apps.traces.models import Trace
from apps.traces.records import SpanRecord
from apps.traces.store import load_spans

LAST_MESSAGES = 8


def smallest(sample: Sample) -> Run:
    """The one that fails in the fewest steps, and among those on the least input."""
    return min(
        sample.failing,
        key=lambda run: (not run.steps, len(sample.until_failure(run)), run.input_length or 0),
    )


def example(sample: Sample, run: Run, trace: Trace) -> Iterator[str]:
    spans = sorted(load_spans([trace.id])[trace.id], key=lambda span: span.started_at)
    failure = sample.first_failure(run)
    failed = next((span for span in spans if failure and span.external_id == failure.span_id), None)
    call = _call_before(failed, spans) if failed else None
    call = call or (
        None if failed and failed.parent_id else main_call(model_calls(spans), trace.model)
    )
    facts = {"trace id": trace.external_id, "model": trace.model, "release": trace.release}
    facts |= {"tags": trace.tags, "metadata": trace.metadata}
    yield quoted(labelled(name, value, 400) for name, value in facts.items() if value)
    yield "What led up to it:"
    history = [*call.request["messages"], *filter(None, [call.answer])] if call else []
    if history:
        yield quoted(_transcript(history, without_calls=bool(failed and failed.kind == TOOL)))
    else:
        steps = [f"{step.kind} {step.name}" for step in sample.until_failure(run)[-20:]]
        told = {
            "input": trace.input,
            "steps": ", ".join(steps),
            "output": not failed and trace.output,
        }
        yield quoted(labelled(name, value, 1500) for name, value in told.items() if value)
    if failed:
        yield "Where it failed:"
        yield quoted(_failed_span(failed, call))
        if call and failed.kind == TOOL and (made_up := _unsourced(failed.input, call)):
            yield "These arguments occur in no message before the call:"
            yield quoted(made_up[:10])
    elif failure:
        yield "Why the eval failed it:"
        yield quoted([labelled("reasoning", failure.message)])


def _call_before(failed: SpanRecord, spans: list[SpanRecord]) -> Call | None:
    earlier = {span.external_id for span in spans[: spans.index(failed) + 1]}
    calls = [call for call in model_calls(spans) if call.span.external_id in earlier]
    return calls[-1] if calls else None


def _transcript(history: list[Message], *, without_calls: bool) -> Iterator[str]:
    """The instructions' opening, the first request, and the last few messages."""
    start = max(0, len(history) - LAST_MESSAGES)
    roles = [message["role"] for message in history[:start]]
    opening = {roles.index(role) for role in ("system", "user") if role in roles}
    previous = -1
    for at in [*sorted(opening), *range(start, len(history))]:
        message = history[at]
        if at > previous + 1:
            yield f"[… {at - previous - 1} of {len(history)} messages left out …]"
        previous = at
        limit = {"system": 400, "tool": 1500}.get(message["role"], 900)
        if text := text_of(message):
            yield labelled(message["role"], as_text(maybe_json(text)), limit)
        if not (without_calls and at == len(history) - 1):
            for asked in message.get("tool_calls", [])[:10]:
                yield labelled(f"assistant calls {literal(asked['name'])}", asked["arguments"])


def _failed_span(span: SpanRecord, call: Call | None) -> Iterator[str]:
    yield labelled("tool" if span.kind == TOOL else "span", span.name)
    if span.kind != "llm" and span.input is not None:
        yield labelled("arguments" if span.kind == TOOL else "input", span.input, 2000)
    yield labelled("error", span.error, 2000)
    match (span.attributes or {}).get("otel.events"):
        case [*_, {"attributes": {"exception.stacktrace": stack}}]:
            yield labelled("stack trace", stack, 3000)
    for tool in call.request.get("tools", []) if call else []:
        if tool["name"] == span.name and not tool.get("inferred"):
            yield labelled("definition", tool, 2000)


def _unsourced(arguments: Any, call: Call) -> list[str]:
    """Values like ids that the model was never given, and so may have made up."""
    known = as_text(call.request["messages"]).lower()
    found, level = set(), [maybe_json(arguments)]
    while level and len(found) < 100:
        value = level.pop()
        if isinstance(value, dict | list):
            level += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and _is_like_an_id(value):
            found.add(value)
    return sorted(literal(value) for value in found if value.lower() not in known)


def _is_like_an_id(text: str) -> bool:
    is_one_word = text.isascii() and text.replace("-", "_").replace("_", "").isalnum()
    return is_one_word and any(map(str.isdigit, text)) and any(map(str.isalpha, text))
