from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from apps.alerts.channels.delivery import delivery_retry
from apps.alerts.issue_rules import issues_of
from apps.organizations.access import ProjectRequest, project_view

ISSUES_SHOWN = 100


@project_view()
def detail(request: ProjectRequest, incident_id: int) -> HttpResponse:
    incident = get_object_or_404(request.project.incidents, id=incident_id)
    context = {
        "incident": incident,
        "issues": issues_of(incident)[:ISSUES_SHOWN],
        "deliveries": incident.deliveries.select_related("channel").order_by("-id"),
    }
    return render(request, "alerts/incident.html", context)


@project_view()
def deliveries(request: ProjectRequest) -> HttpResponse:
    rows = request.project.deliveries.select_related("channel", "incident").order_by("-id")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    return render(request, "alerts/deliveries.html", {"page": page})


@project_view()
@require_POST
def retry(request: ProjectRequest, delivery_id: int) -> HttpResponse:
    try:
        delivery_retry(get_object_or_404(request.project.deliveries, id=delivery_id))
    except ValidationError as error:
        messages.error(request, error.messages[0])
    else:
        messages.success(request, "It is being sent again.")
    return redirect("alerts:deliveries", request.project.slug)
