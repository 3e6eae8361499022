from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from apps.evals.models import Walk
from tests.fakes.receiver import Receiver
from tests.support.alerts import add_channel
from tests.support.walks import make


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def channel(project, receiver):
    return add_channel(project, receiver.address)


@pytest.fixture
def email(project):
    return add_channel(project, "team@example.com", "email")


@pytest.fixture
def eval(project):
    return make(project)


@pytest.fixture
def walked(eval):
    """Replace the eval's walks with so many in each state, of traces that began minutes ago."""

    def walked(minutes_ago=1, keep=False, **states):
        if not keep:
            eval.walks.all().delete()
        at = timezone.now() - timedelta(minutes=minutes_ago)
        Walk.objects.bulk_create(
            Walk(eval=eval, version=eval.version, traced_at=at, state=state)
            for state, number in states.items()
            for _ in range(number)
        )

    return walked


@pytest.fixture
def names():
    return (f"t{number}" for number in count())
