"""A client of the public interfaces that retries as a real one would."""

import json
import time
from collections import Counter
from http.client import HTTPException

from tests.support.otlp_bodies import PROTOBUF, as_protobuf

RETRYABLE = (429, 502, 503, 504)  # by OTLP's specification; an exporter drops the rest
JSON = {"Content-Type": "application/json"}
NO_ANSWER = "no answer"
PATIENCE_SECONDS = 300


class Client:
    """`send` takes a method, a path, a body and headers, and returns a status and a body."""

    def __init__(self, send):
        self.send = send
        self.statuses = Counter()  # by interface and status
        self.is_exporting = False

    def export(self, spans):
        """Return once the spans are acknowledged."""
        body = as_protobuf(*spans)
        for _ in self._tries():
            self.is_exporting = True
            status, reply = self._once(
                "OTLP", "POST", "/v1/traces", body, {"Content-Type": PROTOBUF}
            )
            self.is_exporting = False
            if status == 200:
                assert not reply, f"Spans were rejected: {reply}"
                return

    def get(self, path):
        for _ in self._tries():
            status, reply = self._once("API", "GET", f"/api/v1{path}")
            if status == 200:
                return json.loads(reply)
        return None

    def create(self, path, body, *, key=None, exists=lambda: False):
        """A request with no answer may have been carried out.

        Where the route takes no idempotency key, it looks before it asks again.
        """
        content, headers = json.dumps(body).encode(), {"Idempotency-Key": key} if key else {}
        for number in self._tries():
            if number and exists():
                return
            if self._once("API", "POST", f"/api/v1{path}", content, JSON | headers)[0] == 201:
                return

    def _tries(self):
        deadline, number = time.monotonic() + PATIENCE_SECONDS, 0
        while time.monotonic() < deadline:
            yield number
            number += 1
            time.sleep(0.5)
        raise TimeoutError(f"The server took no request for {PATIENCE_SECONDS} s.")

    def _once(self, interface, method, path, body=None, headers=JSON):
        try:
            status, reply = self.send(method, path, body, dict(headers))
        except (OSError, HTTPException):
            status, reply = NO_ANSWER, b""
        self.statuses[interface, status] += 1
        # A 500 is tried again too, so that the drill goes on, but it fails a check.
        assert status in (200, 201, 500, NO_ANSWER, *RETRYABLE), (method, path, status, reply)
        return status, reply
