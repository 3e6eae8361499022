"""An issue for each of the 200 largest groups, and one that follows every group."""

from datetime import timedelta

from django.utils import timezone

from apps.issues import figures, services

NEEDS = ["failures"]
FIXED, EVERYTHING = 2, "Every failure"


def seed(site):
    project = site.project
    for group in project.groups.filter(count__gt=0).order_by("-count")[:200]:
        services.open_from_group(group)
    everything = services.create(project, "by hand", EVERYTHING)
    everything.groups.set(project.groups.all())
    figures.recount(everything)
    services.mark_fixed(project.issues.get(number=FIXED), "1.12")
    project.issues.filter(number=FIXED).update(fixed_at=timezone.now() - timedelta(days=30))


def pages(site):
    issues = site.project.issues
    everything, rare = issues.get(own_title=EVERYTHING).number, issues.order_by("traces")[0].number
    visits = {
        "Issues": ("", {}),
        "Issue of the largest group": ("1/", {}),
        "Issue of the largest group, last page": ("1/", {"page": 10**6}),
        "Issue of every group": (f"{everything}/", {}),
        "Issue fixed a month ago": (f"{FIXED}/", {}),
        "Brief of the largest group": ("1/brief/", {}),
        "Brief of every group": (f"{everything}/brief/", {}),
        "Brief of a rare failure": (f"{rare}/brief/", {}),
    }
    return {
        name: lambda chance, path=path, query=query: site.get(f"issues/{path}", **query)
        for name, (path, query) in visits.items()
    } | {"API: issues": lambda chance: site.api.get("/api/v1/issues")}
