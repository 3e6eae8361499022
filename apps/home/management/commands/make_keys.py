from typing import Any

from django.core.management.base import BaseCommand

from optimizer_site.secrets import new_keys


class Command(BaseCommand):
    help = "Print a new secret key and a new encryption key, as lines for an .env file."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        for name, key in new_keys().items():
            self.stdout.write(f"{name}={key}")
