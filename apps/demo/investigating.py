"""The simulated investigator: it reads two failing traces and a healthy one, and compares them."""

import re

from apps.providers.chat import Message, Request, ToolCall, text_of

TRACE = re.compile(r'\{"trace":"([^"\\]+)"')
FAILED_SPAN = re.compile(r"^ *span \S+ \w+ (.+?) error=(.+?)(?: input=| output=|$)", re.M)
RELEASE = re.compile(r'"release":"([^"]+)"')


def is_asked(request: Request) -> bool:
    return any(tool["name"] == "conclude" for tool in request.get("tools", []))


def move(request: Request) -> Message:
    results = [text_of(message) for message in request["messages"] if message["role"] == "tool"]
    if not results:
        return _calling("list_traces", {"which": "failing"}, {"which": "healthy"})
    failing, healthy = TRACE.findall(results[0])[:2], TRACE.findall(results[1])[:1]
    if len(results) == 2 and failing:
        return _calling("read_trace", *({"trace": name} for name in failing + healthy))
    read = "\n".join(results[2 : 2 + len(failing)])
    spans = FAILED_SPAN.findall(read)
    releases = ", ".join(sorted(set(RELEASE.findall(results[0])))) or "no named release"
    seen = f"{spans[-1][0]} ends with “{spans[-1][1]}”" if spans else "no span has an error"
    conclusion = {
        "cause": f"Simulated investigator: in the failing traces, {seen}. The newest ones "
        f"ran on {releases}.",
        "fix": "A real model would propose a fix here. The simulated one only reports what it saw.",
        "traces": failing + healthy,
    }
    return _calling("conclude", conclusion)


def _calling(tool: str, *each: dict) -> Message:
    calls = [ToolCall(id=f"{tool}_{n}", name=tool, arguments=args) for n, args in enumerate(each)]
    return Message(role="assistant", content="", tool_calls=calls)
