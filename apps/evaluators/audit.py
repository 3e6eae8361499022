from apps import audit
from apps.evaluators.catalog import entry_of
from apps.evaluators.models import DefaultJudge, Template, TemplateVersion

audit.register(
    DefaultJudge,
    "evaluation model",
    within=lambda row: row.project,
    name=lambda row: row.model,
    fields=["connection", "model"],
    created="set",
)
audit.register(
    Template,
    "template",
    within=lambda row: row.project,
    name=lambda row: row.name,
    fields=["name", "description", "archived"],
)
audit.register_part(
    TemplateVersion,
    Template,
    of=lambda row: row.template,
    fields=["prompt", "score_min", "score_max", "higher_is_better"],
    details=lambda row: {"Judge": str(entry_of(row).judge or ""), "Version": row.number},
    previous=lambda row: row.template.versions.filter(number=row.number - 1).first(),
    created="saved a version of",
)
