from datetime import datetime
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from apps.core.paging import Part
from apps.core.text import storable
from apps.issues import evidence, figures, selectors, services
from apps.issues.brief import CONTENT_TYPE, brief
from apps.issues.fixes import holding
from apps.issues.models import Event, Issue
from apps.issues.schemas import CommentIn, EventOut, IssueChange, IssueIn, IssueOut, IssueSummary
from apps.organizations.api import ApiRequest
from apps.organizations.models import Project, User

router = Router(tags=["Issues"])


class EvidenceOut(Schema):
    id: str = Field(validation_alias="external_id")
    started_at: datetime
    agent: str
    release: str
    user_id: str


class EvidencePage(Schema):
    count: int
    items: list[EvidenceOut]


def _shown(issue: Issue) -> Issue:
    figures.freshen(issue)
    vars(issue)["since_fix"] = holding(issue) if issue.state == Issue.State.FIXED else None
    return issue


@router.get("", response=list[IssueSummary])
@paginate
def list_issues(
    request: ApiRequest, state: Issue.State | Literal["unresolved", "all"] = "unresolved"
) -> QuerySet[Issue]:
    """The highest impact first. `unresolved` means open or regressed."""
    states = {"unresolved": Issue.UNRESOLVED, "all": Issue.State.values}.get(state, [state])
    return selectors.ranked(request.auth).filter(state__in=states)


@router.post("", response={200: IssueOut, 201: IssueOut})
def create_issue(request: ApiRequest, body: IssueIn) -> Status[Any]:
    """From one of `group`, `eval` and `traces`. 200 if the group or eval has an issue already."""
    project, is_new = request.auth, True
    if sum(source is not None for source in (body.group, body.eval, body.traces)) != 1:
        raise ValidationError("Give exactly one of group, eval and traces.")
    if body.traces is not None:
        issue = services.open_from_traces(project, _trace_ids(project, body.traces), body.title)
    elif group := project.groups.filter(id=body.group or 0).first():
        issue, is_new = services.open_from_group(group, body.title)
    elif followed := project.evals.filter(id=body.eval or 0).first():
        issue, is_new = services.open_from_eval(followed, body.title)
    else:
        raise ValidationError(f"There is no such {'eval' if body.group is None else 'group'}.")
    return Status(201 if is_new else 200, _shown(issue))


def _trace_ids(project: Project, names: list[str]) -> list[int]:
    names = [storable(name) for name in names]
    ids = dict(project.traces.filter(external_id__in=names).values_list("external_id", "id"))
    if missing := [name for name in names if name not in ids]:
        raise ValidationError(f"There is no trace “{missing[0][:200]}”.")
    return list(ids.values())


@router.get("/{int:number}", response=IssueOut)
def get_issue(request: ApiRequest, number: int) -> Issue:
    return _shown(selectors.find(request.auth, number))


@router.patch("/{int:number}", response=IssueOut)
def change_issue(request: ApiRequest, number: int, body: IssueChange) -> Issue:
    """What is left out stays. Either all of the changes are made, or none."""
    issue = selectors.find(request.auth, number)
    if body.release and body.state != "fixed":
        raise ValidationError("A release goes only with the state fixed.")
    with transaction.atomic():
        if body.title is not None:
            services.rename(issue, body.title)
        if "assignee" in body.model_fields_set:
            services.assign(issue, _member(request.auth, body.assignee))
        if body.state == "fixed":
            services.mark_fixed(issue, body.release or "")
        elif body.state:
            (services.ignore if body.state == "ignored" else services.reopen)(issue)
        if body.merged_into is not None:
            if not (into := request.auth.issues.filter(number=body.merged_into).first()):
                raise ValidationError("There is no issue of that number to merge into.")
            services.merge(issue, into)
    return _shown(issue)


def _member(project: Project, email: str | None) -> User | None:
    if not email:
        return None
    if not (user := selectors.assignable(project).filter(email=storable(email.lower())).first()):
        raise ValidationError(services.NOT_ASSIGNABLE)
    return user


@router.get(
    "/{int:number}/brief",
    openapi_extra={
        "responses": {200: {"content": {"text/markdown": {"schema": {"type": "string"}}}}}
    },
)
def get_brief(request: ApiRequest, number: int) -> HttpResponse:
    """The root cause brief, to hand to a coding agent."""
    return HttpResponse(brief(selectors.find(request.auth, number)), content_type=CONTENT_TYPE)


@router.get("/{int:number}/traces", response=EvidencePage)
def list_evidence(request: ApiRequest, number: int, part: Query[Part]) -> dict[str, Any]:
    """The failing traces, newest first."""
    issue = selectors.find(request.auth, number)
    figures.freshen(issue)
    ids = evidence.newest_ids(issue, part.limit, part.offset)
    columns = ("project", "external_id", "started_at", "agent", "release", "user_id")
    traces = request.auth.traces.only(*columns).in_bulk(ids)
    return {"count": issue.traces, "items": [traces[id] for id in ids if id in traces]}


@router.get("/{int:number}/history", response=list[EventOut])
@paginate
def list_history(request: ApiRequest, number: int) -> QuerySet[Event]:
    """Newest first, with the comments."""
    return selectors.history(selectors.find(request.auth, number))


@router.post("/{int:number}/comments", response={201: EventOut})
def add_comment(request: ApiRequest, number: int, body: CommentIn) -> Status[Any]:
    return Status(201, services.comment(selectors.find(request.auth, number), body.text))
