"""Usage, with a ledger row for each of the eval's results, spread over 25 days."""

from django.db.models import Count

from apps.billing import entries
from apps.billing.models import LedgerEntry
from tests.support.billing import subscribe

NEEDS = ["evals", "jobs"]
DAYS = 25


def seed(site):
    account = subscribe(site.project, "enterprise", allowance=10**8)
    period, eval = account.period, site.project.evals.earliest("id")
    period.evals = site.insert(
        LedgerEntry,
        f"evals_result r JOIN evals_walk w ON w.id = walk_id WHERE eval_id = {eval.id}",
        account_id=account.id,
        period_id=period.id,
        project_id=site.project.id,
        kind="'evals'",
        executions=1,
        work_key="'eval:' || walk_id || ':' || r.step",
        created_at=f"'{period.starts_at}'::timestamptz + mod(r.id, {DAYS}) * interval '1 day'",
    )
    period.save()
    for when, count in (
        period.ledger.filter(kind="evals").values_list("created_at").annotate(Count("id"))
    ):
        entries.add_to_day(account, site.project.id, when, evals=count)


def pages(site):
    return {"Usage": lambda chance: site.get("settings/usage/")}
