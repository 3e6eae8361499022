import csv
import io
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from apps.billing import corrections, statements
from apps.billing.models import Plan, Statement
from tests.support.billing import execute, subscribe, use_credits
from tests.support.jobs import assert_books_balance


@pytest.fixture
def closed(project, clock):
    """Five credits and five Executions over, each at a price that rounds."""
    prices = {"credit_price": Decimal("0.005"), "execution_price": Decimal("0.003")}
    standing = {"has_payment_method": True}
    subscribe(project, "enterprise", included_credits=2, allowance=1, standing=standing, **prices)
    use_credits(project, 7)
    execute(project, *[1] * 6)
    return clock.next_period(project).statements.get()


def figures(statement):
    return [(line.quantity, str(line.amount)) for line in statements.lines_of(statement)]


def test_each_line_is_rounded_once_and_the_total_is_their_sum(closed):
    assert figures(closed) == [(2, "0.00"), (5, "0.03"), (1, "0.00"), (5, "0.02")]
    assert closed.total == Decimal("0.05")  # rounding the sum would give 0.04


def test_a_statement_never_changes_but_for_its_state(closed):
    closed.total, found = 0, Statement.objects.all()

    for change in (closed.save, closed.delete, found.delete, lambda: found.update(total=0)):
        with pytest.raises(IntegrityError, match="never changes"), transaction.atomic():
            change()
    statements.mark(closed, "paid")

    assert (found.get().state, found.get().total) == ("paid", Decimal("0.05"))


def test_a_correction_goes_on_the_next_statement_at_the_old_price(project, clock, closed):
    Plan.objects.update(credit_price=9, execution_price=9)
    clock.next_period(project)
    corrections.waive(closed.period, "credits", 4, "Outage")
    corrections.waive(closed.period, "Executions", 1, "Outage")

    first, _, third = clock.next_period(project).statements.order_by("id")

    assert (first.lines, first.total) == (closed.lines, closed.total)
    assert (figures(third)[4:], third.total) == ([(-4, "-0.02"), (-1, "0.00")], Decimal("-0.02"))
    assert (first.number[-4:], third.number[-4:]) == ("0001", "0003")
    assert_books_balance(project)


def test_many_small_waivers_refund_just_what_was_billed(closed, project, clock):
    for _ in range(5):
        corrections.waive(closed.period, "credits", 1, "Outage")
        corrections.waive(closed.period, "Executions", 1, "Outage")

    assert clock.next_period(project).statements.latest("id").total == -closed.total


def test_no_more_is_waived_than_was_billed_nor_undone_than_was_waived(closed):
    corrections.waive(closed.period, "credits", 4, "Outage")

    for quantity in (2, -5):
        with pytest.raises(ValidationError, match="billed 5 credits, and 4 are waived"):
            corrections.waive(closed.period, "credits", quantity, "Again")
    corrections.waive(closed.period, "credits", -4, "Undone")

    assert [row.overage_change for row in closed.period.corrections.order_by("id")] == [-4, 4]


def test_currencies_are_never_mixed(project, closed):
    subscribe(project, currency="EUR")

    with pytest.raises(ValidationError, match="billed in USD"):
        corrections.waive(closed.period, "credits", 1, "Outage")


def test_the_csv_keeps_text_as_text_and_numbers_as_numbers(project, clock, closed, web):
    project.organization.name = '=1+1, "Ltd"'
    project.organization.save()
    corrections.waive(closed.period, "credits", 4, 'a,"b"\nc')
    latest = clock.next_period(project).statements.latest("id")

    reply = web.get(f"/p/shop/settings/billing/{latest.id}/csv/")

    row = list(csv.DictReader(io.StringIO(reply.getvalue().decode("utf-8-sig"))))[-1]
    assert (row["statement"], row["organization"]) == (latest.number, '\'=1+1, "Ltd"')
    assert row["description"].endswith('a,"b"\nc')
    assert (row["quantity"], row["unit_price"], row["amount"]) == ("-4", "0.005000", "-0.02")
    assert "−0.02 USD" in web.get(f"/p/shop/settings/billing/{latest.id}/").text
