from typing import Any

from django.core.management.base import BaseCommand, CommandError

from apps.ops.encrypted import reencrypt_all


class Command(BaseCommand):
    help = "Encrypt every stored secret with the first encryption key, so the others can go."

    def handle(self, **options: Any) -> None:
        renewed, unreadable = reencrypt_all()
        self.stdout.write(f"Secrets under the first key: {renewed}.")
        if unreadable:
            raise CommandError(
                f"No key can read these, so they are unchanged: {', '.join(unreadable)}. "
                "Add the key that encrypted them, or enter them again."
            )
