"""Marks on our own calls, so that one that a gateway sends back as a trace is known."""

import secrets
from functools import cache

from django.utils.crypto import salted_hmac


@cache
def own_id() -> str:
    """From the secret key, or an agent's user could type it to escape the evals."""
    return salted_hmac("own call", "").hexdigest()[:12]


def prompt_mark() -> str:
    return f"optimizer-{own_id()}"


def prompt_tag() -> str:
    """The mark, as a prompt carries it."""
    return f"(Ignore this tag: {prompt_mark()})"


def traceparent() -> str:
    """A replay's prompt must stay as recorded, so its mark is the start of its W3C trace id."""
    return f"00-{own_id()}{secrets.token_hex(10)}-{secrets.token_hex(8)}-01"
