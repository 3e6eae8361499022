"""20 rules with 2,000 incidents between them. A rule's present value is what each check reads."""

from apps.alerts.models import Channel, Delivery, Incident, Rule

NEEDS = ["failures", "evals"]


def seed(site):
    project = site.project
    channel = project.channels.create(name="Team", kind=Channel.Kind.EMAIL, email="a@example.com")
    rules = Rule.objects.bulk_create(
        Rule(project=project, name=f"Rule {n}", kind="spend", threshold=n, min_count=1)
        for n in range(20)
    )
    channel.rules.set(rules)
    past = {"project": project, "kind": "stopped", "cleared_at": rules[0].watching_since}
    incidents = Incident.objects.bulk_create(
        Incident(rule=rule, name=rule.name, **past) for rule in rules for _ in range(100)
    )
    Delivery.objects.bulk_create(
        Delivery(project=project, channel=channel, incident=each, event=event, state="sent")
        for each in incidents
        for event in ("stopped", "resumed")
    )


def pages(site):
    def present_value(kind, minutes, **fields):
        form = {"threshold": 5, "window_minutes": minutes, "min_count": 1, **fields}
        url = site.url(f"alerts/rules/new/?kind={kind}")

        def visit(chance):
            response = site.web.post(url, form, headers={"HX-Request": "true"})
            assert "Now: " in response.text
            return response

        return visit

    subjects = {
        "pass_rate": {"eval": site.project.evals.earliest("id").id},
        "failure_rate": {"agent": "support"},
        "spend": {"agent": "support"},
    }
    return {
        "Alerts": lambda chance: site.get("alerts/"),
        "Delivery log": lambda chance: site.get("alerts/deliveries/", page=chance.randint(1, 80)),
        "API: alert rules": lambda chance: site.api.get("/api/v1/alerts/rules"),
    } | {
        f"Alert rule's {kind.replace('_', ' ')}, {name}": present_value(kind, minutes, **fields)
        for kind, fields in subjects.items()
        for name, minutes in [("1 hour", 60), ("7 days", 7 * 24 * 60)]
    }
