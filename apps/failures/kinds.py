"""The group that each kind of failure belongs to, within the limits on their number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

from django.db.models import Count

from apps.core.batches import batched
from apps.core.text import to_json
from apps.failures.models import Group
from apps.organizations.models import Project

MAX_PER_TOOL = 200
MAX_PER_PROJECT = 5000


@dataclass(frozen=True)
class Kind:
    source: str
    agent: str
    tool: str
    pattern: str
    key: str  # what tells it from the agent's other kinds; unlike the two above, never shown
    eval_id: int | None = None
    is_overflow: bool = False

    @cached_property
    def fingerprint(self) -> str:
        parts = [self.source, self.agent, self.eval_id or self.tool, self.key, self.is_overflow]
        return blake2b(to_json(parts).encode(), digest_size=16).hexdigest()

    def overflow(self, *, of_project: bool) -> "Kind":
        other = replace(self, pattern="Other errors", key="", is_overflow=True)
        if of_project:
            return replace(other, agent="", tool=self.tool if self.eval_id else "")
        return other


def groups_for(project: Project, kinds: Iterable[Kind]) -> dict[Kind, Group]:
    """Make those that are missing. Hold the project's lock."""
    kinds = list(dict.fromkeys(kinds))
    known = _stored(project, kinds)
    placed = {kind: kind for kind in kinds}
    if new := [kind for kind in kinds if kind.fingerprint not in known]:
        placed |= _within_limits(project, new)
        known |= _stored(project, {kind for kind in placed.values() if kind.is_overflow})
    missing = {k.fingerprint: k for k in reversed(placed.values()) if k.fingerprint not in known}
    made = Group.objects.bulk_create(
        Group(project=project, fingerprint=fingerprint, **_columns(kind))
        for fingerprint, kind in reversed(missing.items())
    )
    known |= {group.fingerprint: group for group in made}
    for kind in placed.values():
        group = known[kind.fingerprint]
        if kind.eval_id or not group.pattern:  # an eval may be renamed, and a group emptied
            group.tool, group.pattern = kind.tool, kind.pattern
    return {kind: known[place.fingerprint] for kind, place in placed.items()}


def _columns(kind: Kind) -> dict[str, object]:
    names = ("source", "agent", "tool", "pattern", "eval_id", "is_overflow")
    return {name: getattr(kind, name) for name in names}


def _stored(project: Project, kinds: Iterable[Kind]) -> dict[str, Group]:
    return {
        group.fingerprint: group
        for batch in batched({kind.fingerprint for kind in kinds}, 1000)
        for group in project.groups.filter(fingerprint__in=batch)
    }


def _within_limits(project: Project, new: list[Kind]) -> dict[Kind, Kind]:
    held = project.groups.filter(count__gt=0).values_list("agent", "tool").annotate(n=Count("*"))
    per_tool = Counter({(agent, tool): count for agent, tool, count in held})
    total, placed, admitted = per_tool.total(), {}, set()
    for kind in new:
        if kind.fingerprint in admitted:
            continue
        if per_tool[kind.agent, kind.tool] >= MAX_PER_TOOL:
            placed[kind] = kind.overflow(of_project=False)
        elif total >= MAX_PER_PROJECT:
            placed[kind] = kind.overflow(of_project=True)
        else:
            per_tool[kind.agent, kind.tool] += 1
            total += 1
            admitted.add(kind.fingerprint)
    return placed
