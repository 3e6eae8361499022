import json
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from apps.billing.accounts import trial_start
from apps.ops.schema import migrate
from apps.organizations.keys import key_create
from apps.organizations.models import ApiKey, Organization
from apps.organizations.services import organization_create, project_create


class Command(BaseCommand):
    help = "Create a project, and print its slug and a full API key as JSON."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--org", required=True, help="made if none has this name")
        parser.add_argument("--name", required=True)
        parser.add_argument(
            "--trial-credits", type=int, help="put the new organization on trial with this balance"
        )

    def handle(self, *, org: str, name: str, trial_credits: int | None, **options: Any) -> None:
        org, name = org.strip(), name.strip()
        if not (0 < len(org) <= 100 and 0 < len(name) <= 100):
            raise CommandError("A name takes 1 to 100 characters.")
        if trial_credits is not None and not 0 <= trial_credits <= 10**9:
            raise CommandError("--trial-credits takes 0 to 1,000,000,000.")
        migrate()  # this may be the first command ever run
        with transaction.atomic():
            known = Organization.objects.filter(name=org)
            if known.count() > 1:
                raise CommandError(f"Several organizations are named “{org}”. Rename one.")
            if known and trial_credits is not None:
                raise CommandError(f"“{org}” exists. --trial-credits is for a new organization.")
            organization = known.first() or organization_create(org)
            if trial_credits is not None:
                trial_start(organization, trial_credits)
            project = project_create(organization, name)
            key = key_create(project, name="Command line", scope=ApiKey.Scope.FULL)
        self.stdout.write(json.dumps({"project": project.slug, "api_key": key}))
