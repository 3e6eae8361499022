import sqlite3
from contextlib import closing

import pytest

from tests.support.server import Server

SCHEMA = [
    "SELECT app, name FROM django_migrations",
    "SELECT name, sql FROM sqlite_schema WHERE type != 'table'",
    """SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk
       FROM sqlite_schema t, pragma_table_info(t.name) c""",
    """SELECT t.name, k."table", k."from"
       FROM sqlite_schema t, pragma_foreign_key_list(t.name) k""",
    """SELECT t.name, i."unique", (SELECT group_concat(name) FROM pragma_index_info(i.name))
       FROM sqlite_schema t, pragma_index_list(t.name) i""",
    "SELECT name, length(sql) - length(replace(sql, 'CHECK', '')) FROM sqlite_schema",
]


@pytest.mark.production
def test_a_first_start_makes_what_the_migrations_make(tmp_path):
    def schema(name, *command):
        Server(tmp_path / name, {"DATABASE_URL": ""}).command(*command)
        with closing(sqlite3.connect(tmp_path / name / "data/optimizer.sqlite3")) as database:
            return [set(database.execute(query)) for query in SCHEMA]

    quick = schema("quick", "create_project", "--org", "Org", "--name", "App")

    for made, migrated in zip(quick, schema("replayed", "migrate"), strict=True):
        assert made == migrated != set()
