"""What migrations cannot say: the triggers that keep tallies, and each database's aids to plans.

With triggers a tally changes in the statement that changes its traces, whoever sends that.
"""

from typing import Any

from django.db import connections, transaction

from apps.traces.models.tally import COST_SPLIT, TALLIED, Tally

KEY = ("project_id", "hour", *TALLIED)
SUMS = {
    "traces": "1",
    "priced": "CAST({0}.cost IS NOT NULL AS integer)",
    "cost_high": f"coalesce({{0}}.cost, 0) / {COST_SPLIT}",
    "cost_low": f"coalesce({{0}}.cost, 0) % {COST_SPLIT}",
}
HOUR = {
    "sqlite": "substr({0}.started_at, 1, 13) || ':00:00'",
    "postgresql": "date_trunc('hour', {0}.started_at, 'UTC')",
}
# The versions of a trace that each kind of statement takes from the tallies and adds to them.
CHANGES = {"insert": {"new": "+"}, "update": {"old": "-", "new": "+"}, "delete": {"old": "-"}}
COLUMNS = ", ".join(f'"{name}"' for name in (*KEY, *SUMS))

# The planner learns nothing from a partial index, and must tell a rare value from a common one.
JSON_INDEX = """
    CREATE INDEX IF NOT EXISTS trace_labels ON traces_trace
    USING gin ((tags::jsonb) jsonb_path_ops, (metadata::jsonb) jsonb_path_ops)
    WHERE replay_of_id IS NULL;
    CREATE STATISTICS IF NOT EXISTS trace_tags ON (tags::jsonb) FROM traces_trace;
    CREATE STATISTICS IF NOT EXISTS trace_metadata ON (metadata::jsonb) FROM traces_trace
"""

# Without statistics SQLite takes a project for ten traces, and reads them all rather than look up
# some ids. For each index: its rows, and the rows that share its first column, its first two...
ASSUMED = {
    "sqlite_autoindex_traces_trace_1": "1000000 100000 1",
    "trace_newest": "1000000 100000" + " 1" * 12,
    "trace_sample": "1000000 100000 20000 10000" + " 1" * 11,
    "trace_conversation": "1000000 100000 5",
    "trace_user": "1000000 100000 10",
}


def install(using: str, **kwargs: Any) -> None:
    """After every migration, since SQLite drops a table's triggers when it alters the table."""
    connection = connections[using]
    if Tally._meta.db_table not in connection.introspection.table_names():  # migrated only in part
        return
    with transaction.atomic(using), connection.cursor() as cursor:
        for event in CHANGES:
            for sql in _sqlite(event) if connection.vendor == "sqlite" else _postgresql(event):
                cursor.execute(sql)
        if connection.vendor == "postgresql":
            cursor.execute(JSON_INDEX)
        else:
            cursor.execute("ANALYZE sqlite_master")  # makes the table of statistics
            cursor.execute("DELETE FROM sqlite_stat1 WHERE tbl = 'traces_trace'")
            cursor.executemany(
                "INSERT INTO sqlite_stat1 VALUES ('traces_trace', %s, %s)", list(ASSUMED.items())
            )
            cursor.execute("ANALYZE sqlite_master")  # and reads it
        if not Tally.objects.using(using).exists():
            every = _summed(_shares(connection.vendor, "traces_trace", "+"))
            cursor.execute(f"INSERT INTO traces_tally ({COLUMNS}) {every}")


def _key(vendor: str, trace: str) -> dict[str, str]:
    return {name: f'{trace}."{name}"' for name in KEY} | {"hour": HOUR[vendor].format(trace)}


def _matches(key: dict[str, str]) -> str:
    return " AND ".join(f'traces_tally."{name}" = {value}' for name, value in key.items())


def _shares(vendor: str, table: str, sign: str) -> str:
    """A query for what each trace in the table adds to its tally, or takes from it."""
    share = _key(vendor, table) | {name: sign + sql.format(table) for name, sql in SUMS.items()}
    columns = ", ".join(f'{value} AS "{name}"' for name, value in share.items())
    return f"SELECT {columns} FROM {table} WHERE replay_of_id IS NULL"


def _summed(*queries: str) -> str:
    key = ", ".join(f'"{name}"' for name in KEY)
    return (
        f"SELECT {key}, {', '.join(f'sum({name}) AS {name}' for name in SUMS)} "
        f"FROM ({' UNION ALL '.join(queries)}) AS shares GROUP BY {key} "
        f"HAVING {' OR '.join(f'sum({name}) <> 0' for name in SUMS)}"
    )


def _postgresql(event: str) -> list[str]:
    """Once for a statement. It leaves locked tallies alone, so that it never waits or deadlocks."""
    changes = CHANGES[event].items()
    change = _summed(*(_shares("postgresql", f"{side}_rows", sign) for side, sign in changes))
    same = _matches({name: f'change."{name}"' for name in KEY})
    merged = _summed("SELECT * FROM change", "SELECT * FROM taken")
    tables = " ".join(f"{side} TABLE AS {side}_rows" for side, _ in changes)
    return [
        f"""CREATE OR REPLACE FUNCTION tally_{event}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WITH change AS ({change}), taken AS (
                DELETE FROM traces_tally WHERE id = ANY(ARRAY(
                    SELECT free.id FROM change, LATERAL (
                        SELECT id FROM traces_tally WHERE {same} FOR UPDATE SKIP LOCKED
                    ) AS free
                )) RETURNING {COLUMNS}
            ) INSERT INTO traces_tally ({COLUMNS}) {merged};
            RETURN NULL;
        END $$""",
        f"CREATE OR REPLACE TRIGGER tally_{event} AFTER {event} ON traces_trace "
        f"REFERENCING {tables} EXECUTE FUNCTION tally_{event}()",
    ]


def _sqlite(event: str) -> list[str]:
    """Once for a row. There is one writer at a time, so each key has one tally."""
    steps = []
    for side, sign in CHANGES[event].items():
        key = _key("sqlite", side)
        same = f"{_matches(key)} AND {side}.replay_of_id IS NULL"
        sums = ", ".join(f"{name} = {name} {sign} {sql.format(side)}" for name, sql in SUMS.items())
        update = f"UPDATE traces_tally SET {sums} WHERE {same}"
        if sign == "+":
            empty = ", ".join([*key.values(), *"0" * len(SUMS)])
            steps += [
                f"INSERT INTO traces_tally ({COLUMNS}) SELECT {empty} WHERE {side}.replay_of_id "
                f"IS NULL AND NOT EXISTS (SELECT 1 FROM traces_tally WHERE {same})",
                update,
            ]
        else:
            steps += [update, f"DELETE FROM traces_tally WHERE {same} AND traces = 0"]
    watched = ", ".join(
        f'"{n}"' for n in ("project_id", "started_at", "cost", "replay_of_id", *TALLIED)
    )
    when = f"update OF {watched}" if event == "update" else event
    return [
        f"DROP TRIGGER IF EXISTS tally_{event}",
        f"CREATE TRIGGER tally_{event} AFTER {when} ON traces_trace BEGIN {'; '.join(steps)}; END",
    ]
