"""Usage, with an Execution, each a ledger row, for every trace."""

from datetime import timedelta
from unittest import mock

from tests.support.billing import execute, subscribe

DAYS, CHUNK = 25, 2000


def seed(site):
    start = subscribe(site.project, "enterprise", allowance=10**8).period.starts_at
    share = site.size // DAYS
    for day in range(DAYS):
        with mock.patch("django.utils.timezone.now", return_value=start + timedelta(days=day)):
            for done in range(0, share, CHUNK):
                execute(site.project, *[1] * min(CHUNK, share - done))


def pages(site):
    return {"Usage": lambda chance: site.get("settings/usage/")}
