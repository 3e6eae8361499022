from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.issues import figures, watch
from apps.issues.forms import ThresholdForm
from apps.issues.models import Issue
from apps.issues.selectors import ranked
from apps.organizations.access import ProjectRequest, project_view

PAGE_SIZE = 25
TABS = {
    "open": Issue.UNRESOLVED,
    "fixed": (Issue.State.FIXED,),
    "ignored": (Issue.State.IGNORED,),
    "merged": (Issue.State.MERGED,),
}


@project_view()
def issue_list(request: ProjectRequest) -> HttpResponse:
    issues, tab = ranked(request.project), request.GET.get("state", "")
    tab = tab if tab in TABS else "open"
    if mine := "mine" in request.GET:
        issues = issues.filter(assignee=request.user)
    counts = dict(issues.order_by().values_list("state").annotate(Count("id")))
    pages = Paginator(issues.filter(state__in=TABS[tab]), PAGE_SIZE)
    context = {
        "page": pages.get_page(request.GET.get("page")),
        "tab": tab,
        "tabs": {name: sum(counts.get(state, 0) for state in TABS[name]) for name in TABS},
        "mine": mine,
        "threshold": watch.threshold_of(request.project).traces,
        "days": figures.RECENT_DAYS,
        "user_weight": figures.USER_WEIGHT,
    }
    return render(request, "issues/list.html", context)


@project_view()
def threshold(request: ProjectRequest) -> HttpResponse:
    project = request.project
    initial = {"traces": watch.threshold_of(project).traces}
    form = ThresholdForm(request.POST or None, initial=initial)
    if form.is_valid():
        watch.threshold_set(project, form.cleaned_data["traces"])
        messages.success(request, "Saved.")
        return redirect("issues:list", project.slug)
    context = {"form": form, "most": watch.MAX_OPENED_AN_HOUR}
    return render(request, "issues/threshold.html", context)
