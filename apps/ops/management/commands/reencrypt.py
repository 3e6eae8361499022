from typing import Any

from django.core.management.base import BaseCommand, CommandError

from apps.ops.encrypted import reencrypt_all
from apps.ops.heartbeats import key_digest
from apps.ops.models import SILENT_AFTER, Heartbeat


class Command(BaseCommand):
    help = "Encrypt every stored secret with the first encryption key, so the others can go."

    def handle(self, **options: Any) -> None:
        # They may not read the new key, and what they store would be lost with the old one.
        if behind := Heartbeat.objects.alive().exclude(key_digest=key_digest()):
            names = ", ".join(f"{each.role} at {each.process}" for each in behind)
            raise CommandError(
                f"Nothing was changed, since these encrypt with another key: {names}. Restart "
                f"them with the new one. If you just have, wait {SILENT_AFTER.seconds} seconds."
            )
        renewed, unreadable = reencrypt_all()
        self.stdout.write(f"Secrets under the first key: {renewed}.")
        if unreadable:
            raise CommandError(
                f"No key can read these, so they are unchanged: {', '.join(unreadable)}. "
                "Add the key that encrypted them, or enter them again."
            )
