from django import template

from apps.issues.models import Issue
from apps.traces.models import Trace

register = template.Library()


@register.simple_tag
def issues_with(trace: Trace) -> list[Issue]:
    """The first few issues that have this trace as evidence."""
    following = Issue.objects.filter(groups__failures__trace=trace)
    return list(following.union(Issue.objects.filter(chosen=trace)).order_by("number")[:3])
