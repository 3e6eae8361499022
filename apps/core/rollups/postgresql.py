"""Triggers for each statement, so that a bulk write changes each rollup row once."""

from collections.abc import Iterator

from apps.core.rollups.recipe import Recipe

HOUR = r"date_bin('1 hour', \1, TIMESTAMPTZ 'epoch')"
EVENTS = {
    "insert": "NEW TABLE AS new_rows",
    "update": "NEW TABLE AS new_rows OLD TABLE AS old_rows",
    "delete": "OLD TABLE AS old_rows",
}


def triggers(table: str, recipe: Recipe) -> Iterator[str]:
    for alias, source in recipe.tables.items():
        for event, transition in EVENTS.items():
            name = f"{table}_{alias}_{event}"
            yield _function(name, table, recipe, alias, event)
            yield (
                f"CREATE OR REPLACE TRIGGER {name} AFTER {event} ON {source} "
                f"REFERENCING {transition} FOR EACH STATEMENT EXECUTE FUNCTION {name}()"
            )


def _function(name: str, table: str, recipe: Recipe, alias: str, event: str) -> str:
    columns = ", ".join(sorted({"id", *recipe.read_from(alias)}))
    new, old = (f"SELECT {columns} FROM {rows}" for rows in ("new_rows", "old_rows"))
    changes = {
        "insert": {1: new},
        "update": {1: f"{new} EXCEPT {old}", -1: f"{old} EXCEPT {new}"},
        "delete": {-1: old},
    }[event]
    signed = " UNION ALL ".join(
        f"SELECT {sign} AS sign, * FROM ({rows}) AS changed" for sign, rows in changes.items()
    )
    # OFFSET makes it look up each row's partners, whatever the planner thinks of their table.
    partners = "".join(
        f", LATERAL (SELECT * FROM {source} AS {other} WHERE {recipe.join} OFFSET 0) AS {other}"
        for other, source in recipe.tables.items()
        if other != alias
    )
    joined = f"({signed}) AS {alias}{partners} WHERE {recipe.join}"
    terms = f"SELECT {recipe.terms(f'{alias}.sign')} FROM {joined}"
    # EXECUTE plans anew each time: a kept plan would be the one that suited an empty table.
    return f"""
        CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
        SET enable_seqscan = off SET jit = off AS $body$
        DECLARE emptied bigint[];
        BEGIN
            IF NOT EXISTS ({next(iter(changes.values()))}) THEN RETURN NULL; END IF;
            EXECUTE $sql$
                WITH added AS ({recipe.add(table, recipe.grouped(terms))} RETURNING id, count)
                SELECT array_agg(id) FROM added WHERE count <= 0
            $sql$ INTO emptied;
            IF emptied IS NOT NULL THEN DELETE FROM {table} WHERE id = ANY(emptied); END IF;
            RETURN NULL;
        END $body$
    """
