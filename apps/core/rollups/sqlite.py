"""Triggers for each row, the only kind that SQLite has."""

import re
from collections.abc import Iterator

from apps.core.rollups.recipe import Recipe, quoted
from apps.core.triggers import Trigger

HOUR = r"substr(\1, 1, 13) || ':00:00'"
EVENTS = {"insert": ["NEW"], "update": ["NEW", "OLD"], "delete": ["OLD"]}


def drop_index(table: str) -> str:
    return f"DROP INDEX IF EXISTS {table}_key"


def triggers(table: str, recipe: Recipe) -> Iterator[Trigger]:
    # There is one writer at a time, so every rollup can have one row for each key.
    index = f"CREATE UNIQUE INDEX IF NOT EXISTS {table}_key ON {table} ({quoted(recipe.keys)})"
    for event in ("update", "insert"):
        yield Trigger(
            f"AFTER {event} ON {table} WHEN NEW.{recipe.count} <= 0 "
            f"BEGIN DELETE FROM {table} WHERE id = NEW.id; END",
            needs=() if recipe.under_lock else (index,),
        )
    for alias, source in recipe.tables.items():
        columns = recipe.read_from(alias)
        differs = " OR ".join(f"NEW.{column} IS NOT OLD.{column}" for column in columns)
        for event, rows in EVENTS.items():
            when = f"{event} ON {source}"
            if event == "update":
                when = f"update OF {', '.join(columns)} ON {source} WHEN {differs}"
            body = "".join(f"{recipe.add(table, _terms(recipe, alias, row))}; " for row in rows)
            yield Trigger(f"AFTER {when} BEGIN {body}END")


def _terms(recipe: Recipe, alias: str, row: str) -> str:
    others = (f"{source} AS {other}" for other, source in recipe.tables.items() if other != alias)
    return re.sub(rf"\b{alias}\.", f"{row}.", recipe.terms("1" if row == "NEW" else "-1", others))
