"""Re-score history: the estimate first, then progress and Cancel."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from apps.evals import services
from apps.evals.analysis.views import eval_of, render_tab
from apps.evals.models import Eval, Rescore
from apps.organizations.access import ProjectRequest, project_view
from apps.traces.filters import Condition, as_query, clean_conditions, describe, read_conditions

SHOWN = 10


def _start(request: ProjectRequest, eval: Eval, conditions: list[Condition]) -> list[str]:
    """Returns why it was refused, if it was."""
    if request.POST.get("version") != str(eval.version.number):
        return ["The eval has changed. Check the new estimate, then start."]
    try:
        services.rescore_start(eval, conditions, user=request.user)
    except ValidationError as error:
        return error.messages
    return []


@project_view()
def rescore(request: ProjectRequest, eval_id: int) -> HttpResponse:
    """The filter is in the URL, so Start applies the one that was estimated."""
    eval = eval_of(request, eval_id)
    rows = read_conditions(request.GET)
    estimate, conditions, errors = None, [], []
    try:
        conditions = clean_conditions(rows)
        if request.method == "POST" and not (errors := _start(request, eval, conditions)):
            return redirect("evals:rescore", request.project.slug, eval.id)
        if not eval.rescores.filter(state=Rescore.State.RUNNING).exists():
            estimate = services.rescore_estimate(eval, conditions)
    except ValidationError as error:
        errors = error.messages
    rescores = list(eval.rescores.select_related("version", "started_by").order_by("-id")[:SHOWN])
    context = {
        "rows": rows,
        "query": as_query(rows),
        "narrowed": [describe(condition) for condition in conditions],
        "errors": errors,
        "estimate": estimate,
        "rescores": rescores,
        "rescore": next((each for each in rescores if each.state == Rescore.State.RUNNING), None),
    }
    return render_tab(request, eval, "rescore", context, 400 if errors else 200)


@project_view()
def progress(request: ProjectRequest, eval_id: int, rescore_id: int) -> HttpResponse:
    eval = eval_of(request, eval_id)
    found = get_object_or_404(eval.rescores, id=rescore_id)
    response = render(request, "evals/analysis/progress.html", {"eval": eval, "rescore": found})
    if found.state != Rescore.State.RUNNING:
        response["HX-Refresh"] = "true"
    return response


@project_view()
@require_POST
def cancel(request: ProjectRequest, eval_id: int, rescore_id: int) -> HttpResponse:
    found = get_object_or_404(eval_of(request, eval_id).rescores, id=rescore_id)
    if found.state == Rescore.State.RUNNING:
        services.rescore_cancel(found)
        messages.success(request, "Cancelled. Walks that have begun will finish.")
    return redirect("evals:rescore", request.project.slug, eval_id)
