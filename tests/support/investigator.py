"""Replies of a model that investigates."""

import json

from apps.demo import investigating
from apps.providers.wire.openai_messages import read_message
from tests.support.provider import completion


def calling(*calls):
    made = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
        for n, (name, a) in enumerate(calls)
    ]
    return completion(finish="tool_calls", tool_calls=made)


def simulated(body):
    """The sample project's investigator, which takes three steps."""
    calls = investigating.move({"messages": [*map(read_message, body["messages"])]})["tool_calls"]
    return calling(*((call["name"], call["arguments"]) for call in calls))
