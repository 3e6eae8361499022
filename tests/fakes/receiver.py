"""A webhook's receiver on loopback, which also stands in for Slack."""

import json

from standardwebhooks import Webhook

from tests.fakes.peer import Peer
from tests.support.server import wait_for

TOKEN = "T0K3N"


class Receiver(Peer):
    """Give a channel `address`. `around` delays, replaces or loses replies."""

    def __init__(self):
        super().__init__()
        self.address = f"{self.url}/hooks/{TOKEN}"

    def answer(self, request):
        return 200, "ok", {}

    def reply(self, status, body="", **headers):
        self.around = lambda request, answer: (status, body, headers)

    @property
    def bodies(self):
        return [json.loads(request.body) for request in self.requests]

    @property
    def types(self):
        return [body["type"] for body in self.bodies]

    def verified(self, secret):
        """Each message, once the specification's own library has accepted its signature."""
        return [Webhook(secret).verify(each.body, dict(each.headers)) for each in self.requests]

    def wait_for(self, type, secret, seconds=60):
        """The first message of a type such as "alert.fired"."""
        return wait_for(lambda: [m for m in self.verified(secret) if m["type"] == type], seconds)[0]
