from typing import Any

from django import template
from django.conf import settings

from apps.ops.heartbeats import silent_roles, watch

register = template.Library()


@register.inclusion_tag("ops/banner.html", takes_context=True)
def workers_banner(context: template.Context) -> dict[str, Any]:
    if not getattr(context.get("user"), "is_authenticated", False):
        return {}
    silent = silent_roles() if watch.someone_was_silent else []  # they may be back already
    queues = [role for role in silent if role != "beat"]
    return {
        "no_broker": watch.broker_is_down,
        "no_worker": len(queues) == len(settings.QUEUE_THREADS),
        "no_beat": "beat" in silent,
        "queues": queues,
    }
