"""One attempt at a call. Whoever holds the work decides about retries."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import aiohttp
import orjson
from django.conf import settings
from yarl import URL

from apps.core.http import AddressRefused, guarded_session
from apps.core.text import maybe_json, storable, to_json
from apps.providers.chat import Request
from apps.providers.endpoint import Endpoint
from apps.providers.marks import traceparent
from apps.providers.outcomes import Failure, ProviderError, Reason, Reply
from apps.providers.wire.base import read_reply, refused_parameter
from apps.providers.wire.tool_names import ToolNames

MAX_RESPONSE_BYTES = 16 * 2**20
UNSUPPORTED = re.compile(r"unsupported|n.t support|unrecognized|not permitted|deprecated", re.I)


@dataclass(slots=True)
class Exchange:
    body: Any = None
    failure: Failure | None = None


class Client:
    def __init__(self, timeout: float | None = None) -> None:
        seconds = timeout or settings.PROVIDER_TIMEOUT_SECONDS
        self.timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, 15))
        # Apart, so that no call reuses a socket that only an approved connection may open.
        self.sessions: dict[bool, aiohttp.ClientSession] = {}
        # For each address and model: the (parameter, value) that it refused, and the new name.
        self.refusals: dict[tuple[str, str], dict[tuple[str, str], str | None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *args: object) -> None:
        for session in self.sessions.values():
            await session.close()

    async def chat(self, endpoint: Endpoint, model: str, request: Request) -> Reply:
        wire, url = endpoint.kind.wire, endpoint.kind.chat_url(endpoint, model)
        known = self.refusals.setdefault((url, model), {})
        refusals = dict(known)
        names = ToolNames(request)
        request = names.there(request)
        parameters, changes = dict(request.get("parameters", {})), list(names.notes)
        while True:  # each further round sends one parameter fewer, or renames one
            changes += _adapt(parameters, refusals)
            body, notes = wire.build(model, {**request, "parameters": parameters})
            started = time.monotonic()
            exchange = await self._send(endpoint, url, to_json(body).encode())
            if not exchange.failure or exchange.failure.reason != Reason.REJECTED:
                break
            if not (refused := refused_parameter(wire, parameters, exchange.body)):
                break
            name, new_name = refused
            refusals[name, to_json(parameters[name])] = new_name
            if UNSUPPORTED.search(exchange.failure.detail):  # or else it is this request's own
                known[name, to_json(parameters[name])] = new_name
        reply = (
            Reply(failure=exchange.failure) if exchange.failure else read_reply(wire, exchange.body)
        )
        reply.started_at, reply.latency_ms = started, (time.monotonic() - started) * 1000
        reply.notes = notes + changes
        if reply.failure:
            reply.failure = replace(
                reply.failure, detail=endpoint.redacted(reply.failure.detail)[:500]
            )
        reply.message = reply.message and names.back(reply.message)
        if reply.tokens:
            reply.cost = endpoint.cost(model, reply.tokens)
        return reply

    async def list_models(self, endpoint: Endpoint) -> list[str] | Failure | None:
        if not (url := endpoint.kind.models_url(endpoint)):
            return None
        exchange = await self._send(endpoint, url, None)
        if exchange.failure:
            return exchange.failure
        try:
            names = endpoint.kind.read_models(exchange.body)[:2000]
            return sorted(storable(name, 200) for name in names)
        except (LookupError, TypeError, AttributeError):
            return Failure(Reason.BAD_RESPONSE)

    async def _send(self, endpoint: Endpoint, url: str, body: bytes | None) -> Exchange:
        if endpoint.unusable:
            return Exchange(failure=endpoint.unusable)
        private = endpoint.allow_private
        if private not in self.sessions:
            self.sessions[private] = guarded_session(allow_private=private)
        try:
            headers = await endpoint.kind.headers(endpoint, url, body)
            async with self.sessions[private].request(
                "GET" if body is None else "POST",
                URL(url, encoded=True),  # as it was signed
                data=body,
                headers={"Content-Type": "application/json", "traceparent": traceparent()}
                | headers,
                timeout=self.timeout,
                allow_redirects=False,
            ) as response:
                raw = bytearray()
                async for chunk in response.content.iter_any():
                    raw += chunk
                    if len(raw) > MAX_RESPONSE_BYTES:
                        return Exchange(failure=Failure(Reason.BAD_RESPONSE, "It is over 16 MB."))
        except ProviderError as error:
            return Exchange(failure=error.failure)
        except TimeoutError:
            return Exchange(failure=Failure(Reason.TIMEOUT))
        except aiohttp.ClientError as error:
            if isinstance(error.__cause__, AddressRefused):
                return Exchange(failure=Failure(Reason.ADDRESS_REFUSED))
            # A response error quotes what the other side sent, which may be no web server.
            detail = "" if isinstance(error, aiohttp.ClientResponseError) else str(error)
            return Exchange(failure=Failure(Reason.UNREACHABLE, detail))
        if response.status == 200:
            with suppress(orjson.JSONDecodeError):
                return Exchange(orjson.loads(raw))
            return Exchange(failure=Failure(Reason.BAD_RESPONSE))
        said = maybe_json(raw.decode(errors="replace"))
        return Exchange(said, endpoint.failure(response.status, said, response.headers))


def _adapt(parameters: dict[str, Any], refusals: Mapping[tuple[str, str], str | None]) -> list[str]:
    notes = []
    for (name, value), new_name in refusals.items():
        if name not in parameters or to_json(parameters[name]) != value:
            continue
        if new_name:
            parameters[new_name] = parameters[name]
            notes.append(f"Sent {name} as {new_name}")
        else:
            notes.append(f"Dropped {name}, which the provider refused")
        del parameters[name]
    return notes


def chat_once(endpoint: Endpoint, model: str, request: Request, *, patience: float = 90) -> Reply:
    """A single call. The default seconds of patience suit a button, where someone is waiting."""

    async def call() -> Reply:
        async with Client(timeout=min(patience, settings.PROVIDER_TIMEOUT_SECONDS)) as client:
            return await client.chat(endpoint, model, request)

    return asyncio.run(call())


def list_models(endpoint: Endpoint) -> list[str] | Failure | None:
    async def call() -> list[str] | Failure | None:
        async with Client(timeout=10) as client:
            return await client.list_models(endpoint)

    return asyncio.run(call())
