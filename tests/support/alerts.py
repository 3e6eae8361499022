"""Build channels and rules for tests, and run their checks and deliveries in the test's process."""

from datetime import timedelta

from django.utils import timezone

from apps.alerts import tasks
from apps.alerts.channels.services import channel_save
from apps.alerts.incidents import incident_open
from apps.alerts.models import Channel, Delivery, Rule
from apps.alerts.services import rule_save
from apps.core.fields import encrypt


def add_channel(project, address="", kind="webhook", name=None):
    """A webhook's has its `secret`."""
    channel = Channel(project=project, kind=kind, name=name or kind.title())
    if kind == "email":
        channel.email = address
    else:
        channel.encrypted_url = encrypt(address)
    channel.secret = channel_save(channel)
    return channel


def add_rule(project, kind="new_issues", *, min_count=1, **fields):
    """It goes to all of the project's channels."""
    rule = Rule(project=project, kind=kind, min_count=min_count, **{"name": "Watch"} | fields)
    return rule_save(rule, project.channels.all())


def fire(project, **fields):
    return incident_open(add_rule(project, **fields), "firing", "It broke.")


def check(*, minutes_later=0):
    """Check every rule now. With `minutes_later`, it has been healthy for that much longer."""
    for rule in Rule.objects.filter(paused=False):
        since = rule.healthy_since and rule.healthy_since - timedelta(minutes=minutes_later)
        Rule.objects.filter(id=rule.id).update(due_at=timezone.now(), healthy_since=since)
    tasks.check_rules()


def deliver():
    """Move every lease and back-off into the past, and try what may go."""
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())
    tasks.deliver()


def events(project):
    return list(project.deliveries.order_by("id").values_list("event", flat=True))
