from django.contrib.auth.decorators import login_required
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.billing.accounts import account_of
from apps.organizations.access import ProjectRequest, UserRequest, project_view, projects_of
from apps.providers.connections import connections_of


@login_required
def index(request: UserRequest) -> HttpResponse:
    project = projects_of(request.user).order_by("is_sample", "-id").first()
    return redirect("home:project", project.slug) if project else redirect("project_new")


@project_view()
def project_home(request: ProjectRequest) -> HttpResponse:
    project = request.project
    traces = project.traces.aggregate(
        trace_count=Count("id"), agent_count=Count("agent", distinct=True)
    )
    context = {
        "has_traces": traces["trace_count"] > 0,
        "has_connection": connections_of(project).exists(),
        "account": account_of(project),
        "jobs": project.jobs.listed()[:5],
    }
    return render(request, "home/project.html", context | traces)


@project_view()
def project_settings(request: ProjectRequest) -> HttpResponse:
    return redirect("providers:list", request.project.slug)
