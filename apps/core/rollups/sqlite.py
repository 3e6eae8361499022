"""Triggers for each row, the only kind that SQLite has."""

import re
from collections.abc import Iterator

from apps.core.rollups.recipe import Recipe

HOUR = r"substr(\1, 1, 13) || ':00:00'"
EVENTS = {"insert": ["NEW"], "update": ["NEW", "OLD"], "delete": ["OLD"]}


def drops(table: str, recipe: Recipe) -> list[str]:
    names = [f"{alias}_{event}" for alias in recipe.tables for event in EVENTS]
    return [f"DROP TRIGGER IF EXISTS {table}_{name}" for name in [*names, "emptied", "stray"]]


def triggers(table: str, recipe: Recipe) -> Iterator[str]:
    yield from drops(table, recipe)
    for name, event in [("emptied", "UPDATE"), ("stray", "INSERT")]:
        yield (
            f"CREATE TRIGGER {table}_{name} AFTER {event} ON {table} WHEN NEW.count <= 0 "
            f"BEGIN DELETE FROM {table} WHERE id = NEW.id; END"
        )
    for alias, source in recipe.tables.items():
        columns = recipe.read_from(alias)
        differs = " OR ".join(f"NEW.{column} IS NOT OLD.{column}" for column in columns)
        for event, rows in EVENTS.items():
            when = f"{event} ON {source}"
            if event == "update":
                when = f"update OF {', '.join(columns)} ON {source} WHEN {differs}"
            body = "".join(f"{recipe.add(table, _terms(recipe, alias, row))}; " for row in rows)
            yield f"CREATE TRIGGER {table}_{alias}_{event} AFTER {when} BEGIN {body}END"


def _terms(recipe: Recipe, alias: str, row: str) -> str:
    others = "".join(
        f" FROM {t} AS {other}" for other, t in recipe.tables.items() if other != alias
    )
    sql = f"SELECT {recipe.terms('1' if row == 'NEW' else '-1')}{others} WHERE {recipe.join}"
    return re.sub(rf"\b{alias}\.", f"{row}.", sql)
